#pragma once

#include <gossip/communicator.hpp>

#include <atomic>
#include <filesystem>
#include <mutex>
#include <vector>

namespace gossip::app {

/// Keeps an excluded worker from writing to a folder when it wakes up. No check could, since the
/// worker may have frozen between that check and the write.
///
/// The workers write through a symbolic link in the folder, which points to the folder itself. It
/// is their fencing token: after a failure the survivors rename it, and the old path leads nowhere.
/// The workers of a simulation share one object.
class FencingLink {
 public:
  FencingLink() = default;
  FencingLink(const FencingLink&) = delete;
  FencingLink& operator=(const FencingLink&) = delete;
  ~FencingLink();

  /// Removes what earlier jobs have left of their links.
  static void remove_all(const std::filesystem::path& folder);

  /// Collective. Makes the link.
  void create(Communicator& world, const std::filesystem::path& folder);
  /// Collective. Renames the link for the current workers. All throw an Error if others have
  /// taken it, as the far side of a broken network may.
  void renew(Communicator& world);
  /// Makes the destructor remove the link. Until the run has ended, the others may still need it.
  void mark_as_obsolete() { is_obsolete_ = true; }

  /// Returns the path to write to. It is empty until `create`.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  /// Makes the name for the current workers the latest.
  void add_name(const Communicator& world, const std::string& stem);
  /// Gives the link its latest name. Returns false if it has none of the earlier ones.
  [[nodiscard]] bool rename() const;

  mutable std::mutex mutex_;
  std::string stem_;
  std::vector<std::filesystem::path> names_;  // The link has had at most these names, oldest first.
  std::atomic<bool> is_obsolete_ = false;
};

}  // namespace gossip::app
