#pragma once

#include "compressors/formats/quantised.hpp"
#include "core/layout.hpp"

#include <array>

namespace gossip::compressors {

/// Calls `body(block, offset, length)` for each piece of a tile that lies in one block.
template <class Body>
void for_each_piece(std::size_t block_size, std::size_t first, std::size_t count, Body body) {
  std::size_t block = first < block_size ? 0 : first / block_size;  // This usually avoids dividing.
  for (std::size_t offset = 0; offset < count; ++block) {
    const std::size_t end = std::min(count, (block + 1) * block_size - first);
    body(block, offset, end - offset);
    offset = end;
  }
}

/// The scale of each element of a tile, for kernels to load as vectors.
class TileScales {
 public:
  /// Broadcasts the per-block scales to the `count` elements from `first` on.
  void broadcast(const float* block_scales, std::size_t block_size, std::size_t first,
                 std::size_t count);

  /// A view that a kernel can keep in registers.
  struct Groups {
    const float* values;
    std::size_t mask;

    /// Returns the scales of the group of 32 that starts at element `i` of the tile.
    const float* operator[](std::size_t i) const { return values + (i & mask); }
  };
  [[nodiscard]] Groups groups() const { return {values_.data(), uniform_ ? 0 : tile_size - 1}; }

 private:
  alignas(64) std::array<float, tile_size> values_{};
  bool uniform_ = true;  // If one block covers the tile, only one group is stored.
};

}  // namespace gossip::compressors
