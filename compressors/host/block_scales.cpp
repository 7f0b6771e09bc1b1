#include "compressors/host/block_scales.hpp"

namespace gossip::compressors {

void TileScales::broadcast(const float* block_scales, std::size_t block_size, std::size_t first,
                           std::size_t count) {
  for_each_piece(
      block_size, first, count, [&](std::size_t block, std::size_t offset, std::size_t length) {
        uniform_ = length == count;
        std::fill_n(&values_[offset], uniform_ ? formats::word_bits : length, block_scales[block]);
      });
}

}  // namespace gossip::compressors
