#pragma once

#include <filesystem>

namespace gossip::app {

/// Keeps a second job out of a folder. The kernel holds the lock, and releases it however the
/// process ends. On a file system without locks it does nothing.
///
/// When a node dies, NFS and Lustre may keep its lock. A job that `gossip launch` has restarted, or
/// that Slurm has requeued, therefore takes the lock over from its earlier attempt.
class FolderLock {
 public:
  /// The environment variable that has the same value in all attempts of one `gossip launch`.
  static constexpr const char* launch_variable = "GOSSIP_LAUNCH_ID";

  /// Throws an InputError if another job holds the lock.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Frees the lock of a worker that has been excluded from this job, and may still be frozen.
  static void break_lock(const std::filesystem::path& folder);
  /// Returns true if another job has replaced this lock with its own.
  [[nodiscard]] bool was_taken_over() const;

  static bool is_held(const std::filesystem::path& folder);

 private:
  struct File {
    ~File();

    int descriptor = -1;
  };

  std::filesystem::path folder_;
  File file_;
};

}  // namespace gossip::app
