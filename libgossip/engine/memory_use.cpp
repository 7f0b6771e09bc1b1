#include "libgossip/engine/memory_use.hpp"

#include "compressors/built_in.hpp"
#include "libgossip/config/config.hpp"
#include "libgossip/engine/active_plan.hpp"
#include "libgossip/exchange/model_sum.hpp"

#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

/// Returns the runs of tensors that this rank sends at once. They are its fragments under an outer
/// optimizer, and otherwise the whole of its slice.
std::vector<Layout> fragments_of(const Plan& plan, const Layout& layout,
                                 RingAllReduce::Segment slice) {
  const int count = plan.outer ? plan.outer->fragments : 1;
  Cuts ends = cut_evenly(layout, count);
  ends.push_back(layout.tensors());
  if (std::ssize(ends) < count) {
    throw InputError(fmt::format(
        "a fragment is a run of whole tensors, and the model has too few for {} fragments; use at "
        "most {}",
        count, ends.size()));
  }
  const auto clamped = [&](std::size_t tensor) {
    return std::clamp(layout.offset(tensor), slice.first, slice.first + slice.size);
  };
  std::vector<Layout> fragments;
  for (std::size_t tensor = 0; const std::size_t end : ends) {
    std::vector<std::size_t> sizes;
    for (; tensor < end; ++tensor) sizes.push_back(clamped(tensor + 1) - clamped(tensor));
    fragments.emplace_back(sizes);
  }
  return fragments;
}

/// Returns the number of messages that an exchange holds, the worker's own included.
std::size_t messages_per_exchange(const Plan& plan) {
  if (!plan.schedule) return plan.workers;
  if (plan.method->asynchronous) return plan.workers > 1 ? 2 : 0;
  std::size_t peers = 0;
  Neighbourhood neighbours;
  for (std::int64_t round = 0; round < plan.schedule->representative_rounds(); ++round) {
    plan.schedule->intact().neighbourhood(plan.worker, round, neighbours);
    peers = std::max(peers, neighbours.in.size());
  }
  return peers + (plan.method->encodes_per_peer ? peers : 1);
}

/// Returns the number of exchanges that hold messages at the same time.
std::size_t exchanges_in_use(const Plan& plan, const Inventory& inventory) {
  // An outer optimizer recycles the messages after each hop.
  if (plan.outer) return std::min<std::size_t>(inventory.exchanges, 1);
  // Only `sgp` starts a round before the first step.
  if (ActivePlan::skips_all_rounds(plan)) return plan.overlap && !plan.method->uses_copies ? 1 : 0;
  return inventory.exchanges;
}

/// Returns the number of uncompressed rounds with which the algorithm restarts its public copies.
std::size_t lossless_rounds(const Plan& plan) {
  const bool has_copies = plan.method->uses_copies || plan.method->has_own_copies;
  return has_copies && plan.schedule ? plan.schedule->representative_rounds() : 0;
}

/// Returns the working memory of a GPU's codecs, for a model or slice of `copy` bytes.
std::size_t bytes_of_device_codecs(const Plan& plan, const Inventory& inventory, std::size_t copy,
                                   std::size_t tensors) {
  constexpr std::size_t histogram_bytes = 8192;
  const auto* const built_in =
      dynamic_cast<const compressors::BuiltInCompressor*>(plan.compressor.get());
  if (built_in == nullptr) return copy;  // Its values go to the host through this buffer.
  if (!std::holds_alternative<formats::TopkScheme>(built_in->scheme())) return 0;
  return inventory.encoders * (copy + tensors * histogram_bytes);
}

std::string to_text(std::size_t bytes) { return format_bytes(static_cast<double>(bytes)); }

}  // namespace

Inventory take_inventory(const std::shared_ptr<const Plan>& plan) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(Layout(std::vector<std::size_t>{0}));
  Tensors tensors(*backend, {Parameter{}});
  Model model(tensors, {});
  Channels unconnected{Communicator(nullptr), {nullptr, 0, nullptr}, {nullptr, 0, nullptr}};
  Step step;
  Monitor monitor(*backend, *plan, 0, step.number);
  const ActivePlan trial(plan, model, {unconnected, monitor, step}, nullptr);

  const Bucket& bucket = model.buckets.front();
  Inventory inventory{.state = {},
                      .exchanges = bucket.exchanges_made,
                      .encoders = bucket.encoders(),
                      .rings = bucket.rings_made + model.whole.rings_made};
  for (const auto& [name, entry] : model.state.all_vectors())
    inventory.state[name] = entry.lifetime;
  return inventory;
}

MemoryUse memory_use_of(const Plan& plan, const Inventory& inventory, const ModelSize& model,
                        int rank) {
  const Layout& layout = model.backend.layout();
  const int group = plan.options.group_size;
  const auto slice = RingAllReduce::segment_of(rank % group, group, layout.elements());
  std::size_t elements_sent = 0;
  std::size_t message = 0;
  for (const Layout& fragment : fragments_of(plan, layout, slice)) {
    elements_sent = std::max(elements_sent, fragment.elements());
    message = std::max(message, Codec(plan.compressor, fragment).capacity());
  }

  const bool on_gpu = model.backend.device().is_cuda();
  if (on_gpu && !compressors::is_built_in(*plan.compressor)) message = 0;  // It stays on the host.

  const std::size_t copy = slice.size * sizeof(float);
  const std::size_t exchanges = exchanges_in_use(plan, inventory);
  const std::size_t messages = messages_per_exchange(plan);
  // A window holds two of the worker's own messages, and none of its peers'.
  const bool has_window = model.may_share_memory && suits_shared_window(plan);
  const std::size_t message_bytes = (has_window ? 2 : exchanges * messages) * message;
  MemoryUse use;
  use.state = inventory.state.size() * copy;
  use.stepping = use.state + model.master_bytes + message_bytes +
                 inventory.rings * RingAllReduce::scratch_bytes(elements_sent, plan.workers);
  if (group > 1)
    use.stepping += layout.bytes() + RingAllReduce::scratch_bytes(layout.elements(), group);
  if (on_gpu) use.stepping += bytes_of_device_codecs(plan, inventory, copy, layout.tensors());

  use.averaging =
      use.stepping + layout.bytes() + scratch_bytes_of_sum(layout.elements(), plan.workers * group);
  const std::size_t growth =
      std::max(elements_sent * sizeof(float), message) - (has_window ? 0 : message);
  use.restarting = use.stepping + std::min(exchanges, lossless_rounds(plan)) * messages * growth;
  return use;
}

// A worker with many peers may take more than its share, so that alone is no reason to refuse.
void require_memory(Communicator& world, const Plan& plan, const Backend& backend) {
  const MemoryUse& use = plan.memory;
  const std::size_t available = backend.memory_share(world.local_size());
  const double excess = static_cast<double>(use.stepping) - static_cast<double>(available);
  const bool total_fits = world.all_reduce(excess) <= 0;
  world.propagate_errors([&] {
    if (excess <= 0 || (total_fits && use.state <= available)) return;
    throw InputError(fmt::format(
        "{} keeps {} copies of the model, and with its messages takes {} per worker, but only {} "
        "is available per worker; use fewer workers per machine, fewer peers, or for choco, which "
        "keeps copies for each sender and phase, a sparser topology or a shorter period",
        to_string(resolved_options_of(plan)), plan.state.size(), to_text(use.stepping),
        to_text(available)));
  });
}

void warn_of_memory(Plan& plan, std::size_t available) {
  if (std::max(plan.memory.averaging, plan.memory.restarting) <= available) return;
  plan.warnings.push_back(
      fmt::format("a worker takes {}, but only {} is available per worker, so the job may run out "
                  "of memory; use fewer workers per machine, or a method that keeps fewer copies",
                  to_string(plan.memory), to_text(available)));
}

std::string to_string(const MemoryUse& use) {
  std::string text = fmt::format("{} to step, {} to evaluate or save", to_text(use.stepping),
                                 to_text(use.averaging));
  if (use.restarting > use.stepping)
    text += fmt::format(", {} to restart its public copies", to_text(use.restarting));
  return text;
}

}  // namespace gossip
