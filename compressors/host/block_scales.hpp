#pragma once

#include "compressors/formats/quantised.hpp"
#include "core/layout.hpp"
#include "core/vector_kernels.hpp"

#include <array>
#include <span>
#include <vector>

namespace gossip::compressors {

/// The norm of each block of a tensor, summed as its tiles pass.
class BlockSums {
 public:
  explicit BlockSums(simd::Norm norm) : norm_(norm) {}

  void begin(const formats::PlaneFormat& format);
  void observe(std::size_t first, std::span<const float> tile);
  [[nodiscard]] double operator[](std::size_t block) const { return sums_[block]; }

 private:
  simd::Norm norm_;
  std::size_t block_ = 1;
  std::vector<double> sums_;
};

/// The scale of each element of a tile, for kernels to load as vectors.
class TileScales {
 public:
  /// Spreads the scales of the blocks that cover `count` elements from `first` on.
  void spread(const float* of_blocks, std::size_t block_size, std::size_t first, std::size_t count);

  /// The scales of the group of 32 that starts at element `i` of the tile.
  [[nodiscard]] const float* group(std::size_t i) const { return &values_[uniform_ ? 0 : i]; }

 private:
  alignas(64) std::array<float, tile_size> values_{};
  bool uniform_ = true;  // one block covers the tile, so one group stands for all
};

}  // namespace gossip::compressors
