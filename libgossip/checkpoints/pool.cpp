// What new workers inherit from those of a checkpoint, besides the average model.
#include "libgossip/checkpoints/manifest.hpp"
#include "libgossip/replica.hpp"

#include <gossip/safetensors.hpp>

namespace gossip {

void Replica::pool_state(const Manifest& manifest, const std::filesystem::path& checkpoint) {
  std::vector<SafetensorsFile> files;  // of the old ranks that fall to this one
  world_.together([&] {
    for (int old = world_.rank(); old < manifest.workers; old += world_.size()) {
      files.emplace_back(checkpoint / Manifest::rank_name(old));
    }
  });
  const auto for_each_with = [&](const std::string& name, const auto& body) {
    world_.together([&] {
      for (std::size_t i = 0; i < files.size(); ++i) {
        if (!files[i].entries().contains(State::key(name))) continue;
        body(files[i].floats(State::key(name)),
             world_.rank() + static_cast<int>(i) * world_.size());
      }
    });
  };

  const std::size_t elements = backend_->layout().elements();
  const auto slice = [elements](int rank, int group_size) {
    return Ring::segment_of(rank % group_size, group_size, elements);
  };
  const int old_workers = manifest.workers / manifest.group_size;
  const StateList list = state_of(plan());
  State& state = stepper_->worker().state;
  for (const std::string& name : list.pooled) {
    std::vector<float> mean(elements);
    for_each_with(name, [&](const std::vector<float>& values, int old) {
      const auto [first, size] = slice(old, manifest.group_size);
      for (std::size_t i = 0; i < size; ++i)
        mean[first + i] += values.at(i) / static_cast<float>(old_workers);
    });
    world_.all_reduce(std::span(mean));
    const auto [first, size] = slice(world_.rank(), plan().options.group_size);
    backend_->upload(state.buffer(name), std::as_bytes(std::span(mean).subspan(first, size)));
  }
  for (const std::string& name : list.counters) {
    float most = 0;
    for_each_with(name, [&](const std::vector<float>& counts, int /*old*/) {
      for (const float count : counts) most = std::max(most, count);
    });
    std::ranges::fill(state.counters(name), world_.all_reduce(most, Reduction::max));
  }
  state.scalar("step") = static_cast<double>(manifest.step);
}

}  // namespace gossip
