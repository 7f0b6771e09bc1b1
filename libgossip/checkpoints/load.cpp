#include "libgossip/checkpoints/manifest.hpp"
#include "libgossip/checkpoints/rank_file.hpp"
#include "libgossip/checkpoints/setup.hpp"
#include "libgossip/replica.hpp"

#include <gossip/checksum.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <sstream>

namespace gossip {
namespace {

namespace fs = std::filesystem;

/// Collective. Rank 0 looks, so that all try the same ones.
std::vector<fs::path> candidates(Communicator& world, const fs::path& folder) {
  std::vector<fs::path> paths;
  world.together([&] {
    if (world.rank() == 0) paths = list_checkpoints(folder);
  });
  paths.resize(world.all_reduce(paths.size()));
  for (fs::path& path : paths) {
    std::string name = path.filename();
    world.broadcast(name);
    path = folder / name;
  }
  return paths;
}

std::optional<Manifest> share_manifest(Communicator& world, const fs::path& checkpoint) {
  std::ostringstream content;
  if (world.rank() == 0) content << std::ifstream(checkpoint / Manifest::file_name).rdbuf();
  std::string text = content.str();
  world.broadcast(text);
  return read_manifest(text, checkpoint);
}

/// Collective. What is wrong with the files, if anything. The workers share the reading.
std::string find_damage(Communicator& world, const fs::path& checkpoint, const Manifest& manifest) {
  try {
    world.together([&] {
      int turn = 0;
      for (const auto& [name, seal] : manifest.files) {
        if (turn++ % world.size() != world.rank()) continue;
        std::error_code cause;
        const std::uint64_t bytes = fs::file_size(checkpoint / name, cause);
        if (cause) throw InputError(fmt::format("{}: {}", name, cause.message()));
        if (bytes != seal.bytes)
          throw InputError(fmt::format("{} has {} bytes, not {}", name, bytes, seal.bytes));
        if (Checksum().add_file(checkpoint / name).value() != seal.crc32) {
          throw InputError(fmt::format("{} fails its checksum", name));
        }
      }
    });
    return "";
  } catch (const InputError& damage) {
    return damage.what();
  }
}

void require_same_model(const fs::path& checkpoint, const Manifest& manifest,
                        const std::vector<Parameter>& own) {
  const auto describe = [](const std::string& name, const std::vector<std::int64_t>& shape) {
    return fmt::format("'{}' of shape [{}]", name, fmt::join(shape, ", "));
  };
  for (std::size_t i = 0; i < std::max(own.size(), manifest.tensors.size()); ++i) {
    const std::string there = i < manifest.tensors.size()
                                  ? describe(manifest.tensors[i].name, manifest.tensors[i].shape)
                                  : "no tensor";
    const std::string here = i < own.size() ? describe(own[i].name, stored(own[i]).shape) : "none";
    if (here == there) continue;
    throw InputError(
        fmt::format("checkpoint '{}' is of another model: it has {} where this one has {}; use the "
                    "model that it was saved with, or another folder",
                    checkpoint.string(), there, here));
  }
}

/// Collective.
Extras::Values share_texts(Communicator& world, const Extras::Values& of_rank_0) {
  std::vector<std::pair<std::string, std::string>> pairs(of_rank_0.begin(), of_rank_0.end());
  pairs.resize(world.all_reduce(pairs.size()));
  for (auto& [name, text] : pairs) {
    world.broadcast(name);
    world.broadcast(text);
  }
  return {pairs.begin(), pairs.end()};
}

/// Empty if there is none.
std::string first_difference(const Manifest& manifest, std::map<std::string, std::string> setup) {
  if (const std::string& now = setup["workers"]; now != std::to_string(manifest.workers)) {
    return fmt::format("{} workers, and there are {}", manifest.workers, now);
  }
  for (const auto& [name, value] : manifest.setup) {
    if (value == setup[name]) continue;
    return name == "graph" || name == "state"
               ? "another " + name
               : fmt::format("{} {}, and it is {}", name, value, setup[name]);
  }
  return "";
}

}  // namespace

std::optional<Restored> Replica::load(const fs::path& folder,
                                      const std::vector<Parameter>& buffers) {
  require_own_values("load a checkpoint");
  std::vector<std::string> warnings;
  std::vector<fs::path> damaged;
  for (const fs::path& path : candidates(world_, folder)) {
    const std::optional<Manifest> manifest = share_manifest(world_, path);
    const std::string damage =
        manifest ? find_damage(world_, path, *manifest) : "its manifest is not whole";
    if (damage.empty()) {
      Restored restored{
          .path = path, .step = manifest->step, .workers = manifest->workers, .warnings = warnings};
      restore(*manifest, stored_tensors(buffers), restored);
      damaged_ = damaged;
      return restored;
    }
    warnings.push_back(fmt::format("checkpoint '{}' is damaged ({})", path.string(), damage));
    damaged.push_back(path);
  }
  if (damaged.empty()) return std::nullopt;
  throw InputError(
      fmt::format(
          "no checkpoint is whole: {}; restore one from a backup, or start anew in another folder",
          fmt::join(warnings, ", and ")),
      Error::Scope::all_workers);
}

void Replica::restore(const Manifest& manifest, const std::vector<Parameter>& own,
                      Restored& restored) {
  const fs::path& path = restored.path;
  world_.together([&] { require_same_model(path, manifest, own); });
  std::shared_ptr<const Plan> next = plan_for(options_.peers);
  try {
    if (manifest.peers > 0) next = plan_for(manifest.peers);
    peers_set_ = manifest.peers;
  } catch (const InputError& error) {
    restored.warnings.push_back(
        fmt::format("the saved number of peers is dropped: {}", error.what()));
    peers_set_ = 0;
  }
  const std::string difference = first_difference(manifest, setup_of(*next, world_));
  restored.exact = difference.empty();

  settle();
  flags_heard_ |= static_cast<std::uint32_t>(ballot_->settle());
  stepper_.reset();  // first, since two may not fit
  stepper_ = std::make_unique<Stepper>(world_, next, *backend_, *tensors_, request_);
  bits_reported_ = 0;
  lr_ = manifest.lr;
  Extras::Values shared;
  world_.together([&] {
    const SafetensorsFile average(path / Manifest::average_name);
    for (std::size_t i = 0; !restored.exact && i < own.size(); ++i) {
      const View& value = own[i].value;
      average.read(own[i].name, value.data, value.size * sizeof(float), value.device,
                   options_.stream);
    }
    if (world_.rank() > 0 && manifest.workers != world_.size()) return;
    RankReader reader(path / Manifest::rank_name(world_.rank()), options_.stream);
    if (restored.exact) persist(reader, own);
    if (manifest.workers == world_.size()) restored.own = reader.texts("own/");
    if (world_.rank() == 0) shared = reader.texts("shared/");
  });
  restored.shared = share_texts(world_, shared);
  if (restored.exact) return;
  pool_state(manifest, path);
  stepper_->begin();
  restored.warnings.push_back(fmt::format(
      "the checkpoint was saved with {}, so all go on from its average model", difference));
}

}  // namespace gossip
