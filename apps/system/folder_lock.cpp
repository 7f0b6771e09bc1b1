#include "system/folder_lock.hpp"

#include "system/environment.hpp"
#include "system/slurm.hpp"
#include "util/files.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/util/output_file.hpp>
#include <gossip/util/text.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr const char* lock_file = ".lock";
// This file has one line for each of the holder's `attempts`, such as "slurm-812 0".
constexpr const char* holder_file = ".lock-holder";

/// Returns the restartable jobs to which this process belongs, with their restart counts.
std::map<std::string, std::int64_t> attempts() {
  std::map<std::string, std::int64_t> restarts;
  if (const std::string id = from_environment(FolderLock::launch_variable); !id.empty())
    restarts["launch-" + id] = restart_count();
  if (!slurm::this_job().empty()) restarts["slurm-" + slurm::this_job()] = slurm::requeue_count();
  return restarts;
}

bool belongs_to_earlier_attempt(const fs::path& folder) {
  const auto own = attempts();
  const Strings lines = split(read_if_present(folder / holder_file).value_or(""), '\n');
  return std::ranges::any_of(lines, [&](const std::string& line) {
    const Strings words = split(line, ' ');
    return words.size() == 2 && own.contains(words[0]) &&
           parse_integer(words[1]) < own.at(words[0]);
  });
}

void record_holder(const fs::path& folder) {
  std::string lines;
  for (const auto& [job, restarts] : attempts()) lines += fmt::format("{} {}\n", job, restarts);
  if (lines.empty()) return remove_if_present(folder / holder_file);
  replace_file(folder / holder_file, lines);
}

int open_lock(const fs::path& folder, int flags) {
  const int descriptor = open((folder / lock_file).c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor >= 0) return descriptor;
  const std::string cause = std::generic_category().message(errno);
  throw InputError(fmt::format("cannot {} in '{}': {}; check the path, permissions and free space",
                               flags == O_RDONLY ? "read the lock" : "write", folder.string(),
                               cause));
}

bool try_lock(int descriptor, int kind) {
  return flock(descriptor, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder) : folder_(folder) {
  if (is_held(folder) && belongs_to_earlier_attempt(folder)) break_lock(folder);
  file_.descriptor = open_lock(folder, O_RDWR | O_CREAT);
  // The ranks of a job whose launcher was killed take a second or two to notice.
  for (int tries_left = 60; !try_lock(file_.descriptor, LOCK_EX); --tries_left) {
    if (tries_left == 0) {
      throw InputError(
          fmt::format("another job is running in '{}'; stop it first, or give another folder with "
                      "--out. If that job's node has died, delete {} in the folder",
                      folder.string(), lock_file));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  record_holder(folder);
}

FolderLock::~FolderLock() {
  if (std::error_code ignored; !was_taken_over()) fs::remove(folder_ / holder_file, ignored);
}

FolderLock::File::~File() {
  if (descriptor >= 0) close(descriptor);
}

void FolderLock::break_lock(const fs::path& folder) { remove_if_present(folder / lock_file); }

bool FolderLock::was_taken_over() const {
  FileStatus own{};
  FileStatus current{};
  return fstat(file_.descriptor, &own) == 0 && stat((folder_ / lock_file).c_str(), &current) == 0 &&
         !is_same_file(own, current);
}

bool FolderLock::is_held(const fs::path& folder) {
  if (!is_present(folder / lock_file)) return false;
  const File file{open_lock(folder, O_RDONLY)};
  return !try_lock(file.descriptor, LOCK_SH);
}

}  // namespace gossip::app
