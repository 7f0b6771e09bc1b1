#include "libgossip/checkpoint/checkpoint.hpp"
#include "libgossip/engine/planner.hpp"

#include <gossip/buffers.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace gossip {
namespace {

namespace fs = std::filesystem;

/// Collective. Rank 0 lists the checkpoints, so that all ranks try the same ones.
std::vector<fs::path> candidates(Communicator& world, const fs::path& folder) {
  std::vector<fs::path> paths;
  world.propagate_errors([&] {
    if (world.rank() == 0) paths = list_checkpoints(folder);
  });
  paths.resize(world.all_reduce(paths.size()));
  for (fs::path& path : paths) {
    std::string name = path == folder ? "" : path.filename();
    world.broadcast(name);
    path = name.empty() ? folder : folder / name;
  }
  return paths;
}

/// Returns an empty string if the tensors are the stored ones.
std::string model_difference(const Manifest& manifest, const std::vector<Parameter>& own) {
  const auto describe = [](const auto& tensor) {
    return fmt::format("'{}' of shape [{}]", tensor.name, fmt::join(tensor.shape, ", ")) +
           (tensor.strides.empty()
                ? ""
                : fmt::format(" and strides [{}]", fmt::join(tensor.strides, ", ")));
  };
  const auto as_stored = [&](const Parameter& tensor) {
    // Format 1 holds a tensor that is not row-major as a flat one.
    const bool is_flat = manifest.format == 1 && !tensor.strides.empty();
    return is_flat ? stored({tensor.name, tensor.value}) : stored(tensor);
  };
  for (std::size_t i = 0; i < std::max(own.size(), manifest.tensors.size()); ++i) {
    const std::string there =
        i < manifest.tensors.size() ? describe(manifest.tensors[i]) : "no tensor";
    const std::string here = i < own.size() ? describe(as_stored(own[i])) : "none";
    if (here != there) return fmt::format("it has {} where this one has {}", there, here);
  }
  return "";
}

/// Collective. The manifest has the names of rank 0, and the other ranks may have their own.
void require_same_model(Communicator& world, const fs::path& checkpoint, const Manifest& manifest,
                        const std::vector<Parameter>& own) {
  require_same_tensors(world, own);
  std::string difference = model_difference(manifest, own);
  world.broadcast(difference);
  if (difference.empty()) return;
  throw InputError(fmt::format("checkpoint '{}' is of another model: {}; use the model that it was "
                               "saved with, or another folder",
                               checkpoint.string(), difference),
                   Error::Scope::all_workers);
}

/// Returns tensors like the given ones that view `memory`, which is sized to hold them.
std::vector<Parameter> stage_in(std::vector<float>& memory, std::vector<Parameter> tensors) {
  std::size_t elements = 0;
  for (const Parameter& tensor : tensors) elements += tensor.value.size;
  memory.resize(elements);
  float* next = memory.data();
  for (Parameter& tensor : tensors) {
    tensor.value = {next, tensor.value.size, Device::cpu()};
    next += tensor.value.size;
  }
  return tensors;
}

void read_average(const fs::path& checkpoint, const Manifest& manifest,
                  const std::vector<Parameter>& tensors) {
  const SafetensorsFile file(checkpoint / Manifest::average_name);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const View& value = tensors[i].value;
    file.read(manifest.tensors[i].name, value.data, value.size * sizeof(float));
    if (manifest.tensors[i].strides.empty()) continue;
    std::ranges::copy(in_memory_order(tensors[i], {value.data, value.size}), value.data);
  }
}

/// Collective.
TrainerState::Values broadcast_texts(Communicator& world, const TrainerState::Values& of_rank_0) {
  std::vector<std::pair<std::string, std::string>> pairs(of_rank_0.begin(), of_rank_0.end());
  pairs.resize(world.all_reduce(pairs.size()));
  for (auto& [name, text] : pairs) {
    world.broadcast(name);
    world.broadcast(text);
  }
  return {pairs.begin(), pairs.end()};
}

/// Returns an empty string if the checkpoint can be resumed exactly.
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

/// Collective. Sets `peers` to 0, with a warning, if that many are no longer possible.
std::shared_ptr<const Plan> plan_to_resume(Replica& replica, int& peers, LoadResult& result) {
  try {
    if (peers > 0) return replica.plan_for(peers);
  } catch (const InputError& error) {
    result.warnings.push_back(
        fmt::format("the saved number of peers is dropped: {}", error.what()));
    peers = 0;
  }
  return replica.plan_for(replica.options().peers);
}

/// Collective. Loads the intact checkpoint at `result.path` into the replica and into `tensors`.
void restore(Replica& replica, const Manifest& manifest, const std::vector<Parameter>& tensors,
             LoadResult& result) {
  Communicator& world = replica.world();
  const fs::path& path = result.path;
  require_same_model(world, path, manifest, tensors);
  int peers = manifest.peers;
  const std::shared_ptr<const Plan> plan = plan_to_resume(replica, peers, result);
  const std::string difference =
      first_difference(manifest, setup_of(*plan, world, manifest.format));
  result.exact = difference.empty();

  // The tensors are read into a copy, so that a failure leaves the trainer's as they are.
  std::vector<float> values;
  const auto read_files = [&] {
    const std::vector<Parameter> staged = stage_in(values, tensors);
    if (!result.exact) read_average(path, manifest, staged);
    if (world.rank() > 0 && manifest.workers != world.size()) return;
    const fs::path file = path / Manifest::rank_name(world.rank());
    const auto reader = result.exact && manifest.format == 1
                            ? read_format_1(path, world.rank(), *plan)
                            : std::make_unique<RankReader>(file, plan->options.stream);
    if (result.exact) reader->parameters(staged);
    if (result.exact) replica.persist(*reader);
    if (manifest.workers == world.size()) result.own = reader->texts("own/");
    if (world.rank() == 0) result.shared = reader->texts("shared/");
  };
  replica.reload(plan, [&] {
    world.propagate_errors(read_files);
    result.shared = broadcast_texts(world, result.shared);
    if (!result.exact) reshard_state(replica, manifest, path);
  });

  replica.requested_peers = peers;
  replica.lr = manifest.lr;
  set_values(tensors, values, plan->options.stream);
  replica.tensors().narrow();
  if (result.exact && manifest.format == 1) replica.migrate_from_format_1();
  if (result.exact) return;
  replica.active_plan().begin(/*workers_agree=*/true);
  result.warnings.push_back(
      fmt::format("the checkpoint was saved with {}, so all workers resume from its average model",
                  difference));
}

}  // namespace

std::optional<LoadResult> load_checkpoint(Replica& replica, const fs::path& folder,
                                          const std::vector<Parameter>& buffers) {
  std::vector<std::string> warnings;
  std::vector<fs::path> damaged;
  for (const fs::path& path : candidates(replica.world(), folder)) {
    const auto [manifest, damage] = inspect_checkpoint(replica.world(), path);
    if (manifest) {
      LoadResult result{
          .path = path, .step = manifest->step, .workers = manifest->workers, .warnings = warnings};
      restore(replica, *manifest, stored_tensors(replica.tensors().parameters(), buffers), result);
      replica.damaged_checkpoints = damaged;
      return result;
    }
    warnings.push_back(fmt::format("checkpoint '{}' is damaged ({})", path.string(), damage));
    damaged.push_back(path);
  }
  if (damaged.empty()) return std::nullopt;
  throw InputError(fmt::format("no checkpoint is intact: {}; restore one from a backup, or start a "
                               "new run in another folder",
                               fmt::join(warnings, ", and ")),
                   Error::Scope::all_workers);
}

}  // namespace gossip
