#pragma once

#include <filesystem>

namespace gossip::app {

/// Keeps a second job out of a folder. The kernel holds it, so it ends with the process however
/// that ends. On a file system without locks it does nothing.
class FolderLock {
 public:
  /// Throws an InputError if another job has it.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  static bool is_held(const std::filesystem::path& folder);

 private:
  int file_;
};

}  // namespace gossip::app
