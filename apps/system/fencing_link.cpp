#include "system/fencing_link.hpp"

#include "system/environment.hpp"

#include <gossip/error.hpp>
#include <gossip/util/output_file.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view link_prefix = ".writer-";

}  // namespace

FencingLink::~FencingLink() {
  if (std::error_code ignored; is_obsolete_) fs::remove(path(), ignored);
}

fs::path FencingLink::path() const {
  const std::lock_guard lock(mutex_);
  return names_.empty() ? fs::path() : names_.back();
}

// Two groups of one job are either disjoint or of different sizes, so their names differ.
void FencingLink::add_name(const Communicator& world, const std::string& stem) {
  const fs::path name = fmt::format("{}-{}-{}", stem, world.size(), world.initial_rank(0));
  const std::lock_guard lock(mutex_);
  if (names_.empty()) stem_ = stem;
  if (std::ranges::count(names_, name) == 0) names_.push_back(name);
}

void FencingLink::remove_all(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(link_prefix)) fs::remove(entry, ignored);
  }
}

void FencingLink::create(Communicator& world, const fs::path& folder) {
  std::string id = random_id();
  world.broadcast(id);
  add_name(world, folder / fmt::format("{}{}", link_prefix, id));
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    std::error_code cause;
    fs::create_directory_symlink(".", path(), cause);
    if (!cause) return;
    throw InputError(fmt::format(
        "--on-failure continue needs a symbolic link in '{}': {}; use another file system",
        folder.string(), cause.message()));
  });
}

void FencingLink::renew(Communicator& world) {
  add_name(world, stem_);
  world.barrier();  // All must know the new name, in case rank 0 fails right after the renaming.
  bool is_renamed = false;
  world.propagate_errors([&] { is_renamed = world.rank() == 0 && rename(); });
  world.broadcast(std::span(&is_renamed, 1));
  if (is_renamed) return;
  // This is not a shared error, which would end the job of the workers that have the folder.
  throw Error(fmt::format(
      "these workers have lost '{}' to others, or it was deleted; if no job is running there, "
      "start again with --resume",
      path().parent_path().string()));
}

bool FencingLink::rename() const {
  std::error_code cause;
  const auto current = std::ranges::find_if(
      names_, [&](const fs::path& name) { return fs::is_symlink(name, cause); });
  if (current == names_.end()) return false;
  fs::rename(*current, path(), cause);
  // An empty file keeps an excluded worker from making folders under the old name.
  if (!cause && *current != path()) const OutputFile placeholder(*current);
  return !cause;
}

}  // namespace gossip::app
