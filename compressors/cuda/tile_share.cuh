#pragma once

#include "core/cuda/tiling.hpp"

#include <gossip/compressor.hpp>

namespace gossip::cuda {

/// Spreads `count` items of a tensor, such as the entries of its message, over the threads of its
/// tiles, and calls `body(item)` for those of this thread.
template <class Body>
__device__ void for_each_item(const Tile& tile, std::uint64_t count, const Body& body) {
  const std::uint64_t share = (count + tile.siblings() - 1) / tile.siblings();
  const std::uint64_t first = share * (tile.first / block_elements);
  for (std::uint64_t item = first + threadIdx.x; item < first + share && item < count;
       item += block_threads) {
    body(item);
  }
}

__device__ inline Random random_of(Origin origin, const Tile& tile) {
  origin.tensor = tile.tensor;
  return origin.random();
}

}  // namespace gossip::cuda
