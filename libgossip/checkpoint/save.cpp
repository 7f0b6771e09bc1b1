#include "libgossip/checkpoint/checkpoint.hpp"

#include <gossip/buffers.hpp>
#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>
#include <gossip/util/output_file.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

namespace fs = std::filesystem;

Manifest::FileSummary write_file(const fs::path& path, std::vector<StoredTensor> tensors,
                                 Stream stream) {
  OutputFile file(path);
  Checksum checksum;
  write_safetensors(std::move(tensors), {{"format_version", std::to_string(checkpoint_format)}},
                    stream, [&](std::string_view piece) {
                      file.write(piece);
                      checksum.add(piece);
                    });
  file.sync();
  return {file.size(), checksum.value()};
}

void require_visible(const fs::path& checkpoint) {
  if (std::error_code ignored; fs::is_directory(checkpoint, ignored)) return;
  throw InputError(fmt::format(
      "'{}', which rank 0 made, is not there; checkpoints need a file system that all ranks share",
      checkpoint.string()));
}

/// Collective.
void require_finite(Replica& replica, const Buffer& average, std::span<const float> buffers) {
  // A buffer may be a mask, in which an infinity is meant.
  const bool has_bad_buffer = std::ranges::any_of(buffers, [](float x) { return std::isnan(x); });
  const char* const culprit =
      !std::isfinite(replica.backend().squared_norm(flat(average))) ? "the model"
      : has_bad_buffer                                              ? "a buffer of the model"
      : replica.world().all_reduce(replica.model().state.is_finite() ? 0 : 1) > 0
          ? "the optimizer's state"
          : nullptr;
  if (culprit == nullptr) return;
  throw NonFiniteError(fmt::format(
      "{} holds a NaN or an infinity after step {}, so it is not saved, and the earlier "
      "checkpoints are kept; resume from one with a lower learning rate, or with skip_non_finite",
      culprit, replica.steps_taken()));
}

}  // namespace

fs::path save_checkpoint(Replica& replica, const fs::path& folder,
                         const TrainerState& trainer_state, int keep) {
  Communicator& world = replica.world();
  Stream stream = replica.options().stream;
  world.propagate_errors([&] {
    if (keep < 1)
      throw InputError(fmt::format("at least one checkpoint must be kept, not {}", keep));
  });
  const std::vector<Parameter> own =
      stored_tensors(replica.tensors().parameters(), trainer_state.buffers);
  const std::size_t trained = replica.tensors().size();
  Manifest manifest{
      replica.steps_taken(),   world.size(), replica.options().group_size,
      replica.requested_peers, replica.lr,   setup_of(replica.plan(), world, checkpoint_format)};

  const Buffer mean = replica.average();
  std::vector<float> mean_buffers = mean_of(world, trainer_state.buffers, stream);
  require_finite(replica, mean, mean_buffers);
  replica.backend().wait();
  std::vector<StoredTensor> averaged;
  for (std::size_t i = 0, offset = 0; i < own.size(); offset += own[i++].value.size) {
    StoredTensor& tensor = averaged.emplace_back(stored(own[i]));
    const std::size_t elements = replica.backend().layout().elements();
    tensor.data =
        i < trained ? mean.as<float>().data() + offset : mean_buffers.data() + (offset - elements);
    tensor.device = i < trained ? mean.device() : Device::cpu();
    manifest.tensors.push_back({tensor.name, tensor.shape, tensor.strides});
  }

  const bool is_root = world.rank() == 0;
  std::string name;
  world.propagate_errors([&] {
    if (is_root) name = begin_checkpoint(folder, manifest.step).filename();
  });
  world.broadcast(name);
  fs::path path = folder / name;
  bool is_complete = false;
  try {
    Manifest::FileSummary summary;
    world.propagate_errors([&] {
      require_visible(path);
      RankWriter writer;
      writer.parameters(own);
      replica.persist(writer);
      writer.texts("own/", trainer_state.own);
      if (is_root) writer.texts("shared/", trainer_state.shared);
      summary = write_file(path / Manifest::rank_name(world.rank()), writer.tensors, stream);
      if (!is_root) return;
      manifest.files[Manifest::average_name] =
          write_file(path / Manifest::average_name, averaged, stream);
    });
    int rank = 0;
    for (const auto& each : world.start_gather<Manifest::FileSummary>({&summary, 1})()) {
      manifest.files[Manifest::rank_name(rank++)] = each;
    }
    world.propagate_errors([&] {
      if (!is_root) return;
      replace_file(path / Manifest::file_name, to_text(manifest));
      is_complete = true;
      sync_folder(path);
      sync_folder(folder);
      for (const fs::path& damaged : std::exchange(replica.damaged_checkpoints, {})) {
        if (std::error_code ignored; fs::equivalent(damaged.parent_path(), folder, ignored))
          remove_checkpoint(damaged);
      }
      prune_checkpoints(folder, keep);
    });
  } catch (const Error& error) {
    // A frozen worker may yet write there, so the name must stay taken until the next attempt.
    const bool may_be_retried =
        world.state().recovery->is_enabled() && dynamic_cast<const PeerError*>(&error) != nullptr;
    if (is_root && !is_complete && !may_be_retried) remove_checkpoint(path);
    throw;
  }
  return path;
}

}  // namespace gossip
