// The sum runs on nested rings: one of two ranks for each factor 2 in their number n, and one for
// the odd rest. Each ring reduce-scatters what the ring before it has left this rank. A rank sends
// 2(n-1)/n models as on a single ring, but in fewer hops. And if n is a power of two, the values
// are added in pairs, so the mean of equal models is exact, and frozen tensors keep their bits.
#include "libgossip/exchange/model_sum.hpp"

#include "libgossip/comm/communicator_state.hpp"
#include "libgossip/exchange/ring_all_reduce.hpp"

#include <deque>

namespace gossip {
namespace {

/// With fewer elements per rank, latency dominates, and the communicator's tree is faster.
constexpr std::size_t min_segment_elements = std::size_t{1} << 14;
/// The rings take the model in pieces of this size, which bounds their scratch memory.
constexpr std::size_t max_piece_elements = std::size_t{1} << 22;

struct Level {
  int size;
  int stride;
  std::size_t elements;  // No piece gives this ring more.
};

/// Returns the rings from the outermost on, or none if the model is too small for them.
std::vector<Level> levels_for(std::size_t elements, int ranks) {
  std::vector<Level> levels;
  if (elements < min_segment_elements * ranks) return levels;
  elements = ceil_div(elements, ceil_div(elements, max_piece_elements));
  for (int stride = 1; stride < ranks; stride *= levels.back().size) {
    const int rest = ranks / stride;
    levels.push_back({rest % 2 == 0 ? 2 : rest, stride, elements});
    elements = ceil_div(elements, levels.back().size);
  }
  return levels;
}

void sum_on_tree(Communicator& world, Backend& backend, const Buffer& model) {
  if (!model.device().is_cuda()) return world.all_reduce(model.as<float>());
  const Buffer staged = Buffer::on_host(model.size());
  backend.download(staged.as(), model);
  world.all_reduce(staged.as<float>());
  backend.upload(model, staged.as());
}

void sum_on_rings(std::deque<RingAllReduce>& rings, const Buffer& values) {
  std::vector<Buffer> segments{values};
  for (RingAllReduce& ring : rings) {
    ring.reduce_scatter(segments.back(), {}, -1);
    segments.push_back(ring.own_segment(segments.back()));
  }
  for (std::size_t level = rings.size(); level-- > 0;) rings[level].all_gather(segments[level], -1);
}

}  // namespace

void sum_over_ranks(Communicator& world, Backend& backend, const Buffer& model, bool large_chunks) {
  if (world.size() == 1) return;
  const std::vector<Level> levels = levels_for(model.size() / sizeof(float), world.size());
  if (levels.empty()) return sum_on_tree(world, backend, model);

  Channel channel = world.state().collectives;
  channel.set_large_chunks(large_chunks);
  std::deque<RingAllReduce> rings;
  for (const auto [size, stride, elements] : levels) {
    rings.emplace_back(
        backend, channel, world.rank(), size,
        RingAllReduce::Settings{.elements = elements, .stride = stride, .is_temporary = true});
  }
  const std::size_t piece = levels.front().elements * sizeof(float);
  for (std::size_t first = 0; first < model.size(); first += piece)
    sum_on_rings(rings, model.slice(first, std::min(piece, model.size() - first)));
}

std::size_t scratch_bytes_of_sum(std::size_t elements, int ranks) {
  std::size_t bytes = 0;
  for (const Level& level : levels_for(elements, ranks))
    bytes += RingAllReduce::scratch_bytes(level.elements, level.size);
  return bytes;
}

}  // namespace gossip
