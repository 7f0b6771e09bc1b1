// A checkpoint directory holds one folder SERIAL-step-STEP per checkpoint. The serial number orders
// them, since a run that resumes from an older checkpoint saves the same step twice.
#include "libgossip/checkpoint/checkpoint.hpp"

#include <gossip/error.hpp>
#include <gossip/util/output_file.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

namespace fs = std::filesystem;

/// Returns nothing unless the path has the name of a checkpoint.
std::optional<std::int64_t> serial_of(const fs::path& path) {
  const std::vector<std::string> words = split(path.filename().string(), '-');
  if (words.size() != 3 || words[1] != "step" || !parse_integer(words[2])) return std::nullopt;
  return parse_integer(words[0]);
}

/// Returns all checkpoints, complete or not, newest first.
std::multimap<std::int64_t, fs::path, std::greater<>> by_serial(const fs::path& folder) {
  std::multimap<std::int64_t, fs::path, std::greater<>> found;
  std::error_code cause;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, cause)) {
    if (const auto serial = serial_of(entry.path())) found.emplace(*serial, entry.path());
  }
  if (cause && cause != std::errc::no_such_file_or_directory &&
      cause != std::errc::not_a_directory) {
    throw InputError(fmt::format("cannot list the checkpoints in '{}': {}; check its permissions",
                                 folder.string(), cause.message()));
  }
  return found;
}

/// An unreadable checkpoint counts as complete, so that it is not removed.
bool is_complete(const fs::path& checkpoint) {
  std::error_code cause;
  return fs::exists(checkpoint / Manifest::file_name, cause) || cause;
}

}  // namespace

std::vector<fs::path> list_checkpoints(const fs::path& folder) {
  std::vector<fs::path> complete;
  for (const auto& [serial, path] : by_serial(folder)) {
    if (is_complete(path)) complete.push_back(path);
  }
  const fs::path named = folder.has_filename() ? folder : folder.parent_path();
  if (complete.empty() && serial_of(named) && is_complete(folder)) return {folder};
  return complete;
}

void prune_checkpoints(const fs::path& folder, int keep) {
  for (const auto& [serial, path] : by_serial(folder)) {
    if (!is_complete(path) || keep-- <= 0) remove_checkpoint(path);
  }
}

fs::path begin_checkpoint(const fs::path& folder, std::int64_t step) {
  // The serial also skips incomplete ones, into which a dying job's ranks may still be writing.
  const auto all = by_serial(folder);
  fs::path path =
      folder / fmt::format("{:06}-step-{}", all.empty() ? 1 : all.begin()->first + 1, step);
  prune_checkpoints(folder, static_cast<int>(all.size()));
  make_folder(path);
  return path;
}

void remove_checkpoint(const fs::path& checkpoint) {
  // The manifest goes first, so that a crash cannot leave a partial checkpoint that looks complete.
  std::error_code ignored;
  fs::remove(checkpoint / Manifest::file_name, ignored);
  fs::remove_all(checkpoint, ignored);
}

}  // namespace gossip
