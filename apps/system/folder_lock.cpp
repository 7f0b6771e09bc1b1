#include "system/folder_lock.hpp"

#include <gossip/error.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace gossip::app {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : file_(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (file_ < 0) {
    throw InputError(
        fmt::format("cannot write in '{}': {}; check the path, permissions and free space",
                    folder.string(), std::generic_category().message(errno)));
  }
  // The ranks of a job whose launcher was killed take a second or two to notice.
  constexpr int attempts = 60;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (flock(file_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  close(file_);
  throw InputError(fmt::format(
      "another job is running in '{}'; stop it first, or give another folder with --out",
      folder.string()));
}

bool FolderLock::is_held(const std::filesystem::path& folder) {
  const int file = open((folder / ".lock").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool held = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(file);
  return held;
}

FolderLock::~FolderLock() { close(file_); }

}  // namespace gossip::app
