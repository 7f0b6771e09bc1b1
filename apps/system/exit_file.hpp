#pragma once

#include <filesystem>
#include <optional>

namespace gossip::app {

/// The file in which the ranks of a job with fault tolerance report that it has ended. mpirun does
/// not know: it waits for a frozen rank forever, and returns 0 even if all ranks were killed.
class ExitFile {
 public:
  /// The file will be in `folder`, or in its nearest parent that exists. The ranks must share that.
  /// Throws an InputError if it cannot be written.
  ExitFile(const std::filesystem::path& folder, const std::string& id);
  ExitFile(const ExitFile&) = delete;
  ExitFile& operator=(const ExitFile&) = delete;
  ~ExitFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Returns the largest exit status that a rank has reported, if any has.
  [[nodiscard]] std::optional<int> status() const;

 private:
  std::filesystem::path path_;
};

}  // namespace gossip::app
