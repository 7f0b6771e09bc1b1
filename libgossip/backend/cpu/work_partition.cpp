#include "libgossip/backend/cpu/work_partition.hpp"

#include "compressors/formats/blockwise.hpp"

#include <algorithm>
#include <functional>

namespace gossip::cpu {
namespace {

/// A thread is not worth waking for fewer elements than this.
constexpr std::size_t min_elements = std::size_t{1} << 17;

std::size_t rounded_to_blocks(std::size_t elements) {
  return ceil_div(elements, formats::largest_block) * formats::largest_block;
}

std::vector<Piece> split_evenly(const Piece& tensor, std::size_t threads) {
  const auto start = [&](std::size_t thread) {
    return std::min(tensor.size, rounded_to_blocks(tensor.size * thread / threads));
  };
  std::vector<Piece> pieces(threads);
  for (std::size_t thread = 0; thread < threads; ++thread) {
    pieces[thread] = {tensor.tensor, start(thread), start(thread + 1) - start(thread)};
  }
  return pieces;
}

}  // namespace

std::size_t useful_threads(const Layout& layout, int wanted) {
  return std::max<std::size_t>(1, std::min<std::size_t>(wanted, layout.elements() / min_elements));
}

TensorPartition partition_by_tensors(const Layout& layout, std::size_t threads, bool may_share) {
  std::vector<Piece> tensors = partition_by_tiles(layout, 1).front();
  std::ranges::stable_sort(tensors, std::greater(), &Piece::size);
  // A tensor of up to a quarter of one thread's work leaves little imbalance.
  const std::size_t least_shared =
      std::max(threads * min_elements, layout.elements() / threads / 4);
  TensorPartition partition{Partition(threads)};
  std::vector<std::size_t> loads(threads);
  for (const Piece& tensor : tensors) {
    if (may_share && threads > 1 && tensor.size >= least_shared) {
      partition.shared.push_back(split_evenly(tensor, threads));
      continue;
    }
    const auto lightest = std::ranges::min_element(loads);
    *lightest += tensor.size;
    partition.whole[lightest - loads.begin()].push_back(tensor);
  }
  for (std::vector<Piece>& share : partition.whole) std::ranges::sort(share, {}, &Piece::tensor);
  return partition;
}

Partition partition_by_tiles(const Layout& layout, std::size_t threads) {
  Partition partition(threads);
  const std::size_t share = layout.elements() / threads + 1;
  for (std::size_t tensor = 0; tensor < layout.tensors(); ++tensor) {
    std::size_t first = 0;
    do {  // An empty tensor gets a piece too, because some messages store its length.
      const std::size_t position = layout.offset(tensor) + first;
      const std::size_t room = rounded_to_blocks(share - position % share);
      const std::size_t size = std::min(room, layout.size(tensor) - first);
      partition[position / share].push_back({tensor, first, size});
      first += size;
    } while (first < layout.size(tensor));
  }
  return partition;
}

}  // namespace gossip::cpu
