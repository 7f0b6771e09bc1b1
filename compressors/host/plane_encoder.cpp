#include "compressors/host/plane_encoder.hpp"

#include "compressors/host/block_scales.hpp"
#include "core/prefetch.hpp"

namespace gossip::compressors {

void PlaneEncoder::begin(std::size_t elements, std::span<std::byte> message,
                         const MessageOrigin& origin) {
  format.elements = static_cast<formats::Word>(elements);
  random = origin.random();
  message_ = message.data();
  pieces_.clear();
}

void PlaneEncoder::observe(std::size_t first, std::span<const float> tile) {
  prefetch_message(planes(first), format.planes);
  if (pieces_.empty()) first_ = first;
  end_ = first + tile.size();
  for_each_piece(format.block, first, tile.size(),
                 [&](std::size_t /*block*/, std::size_t offset, std::size_t length) {
                   pieces_.push_back(simd::sum_of(norm_, tile.subspan(offset, length)));
                 });
  // Blocks that end with the tile need no second pass.
  const bool has_whole_blocks = format.block <= tile_size && tile_size % format.block == 0;
  if (has_whole_blocks) {
    set_scales(std::array<RangeEncoder*, 1>{this});
    pieces_.clear();
  }
  if (has_whole_blocks || !packs_need_scales()) pack(first, tile);
}

std::size_t PlaneEncoder::finish_range(Encoders all, TileSource& source) {
  const bool lacks_scales = !pieces_.empty();
  if (lacks_scales) set_scales(all);
  if (lacks_scales && packs_need_scales()) {
    for_each_tile(end_ - first_, [&](std::size_t offset, std::size_t count) {
      pack(first_ + offset, source.tile(first_ + offset, count));
    });
  }
  return format.words() * sizeof(formats::Word);
}

void PlaneEncoder::set_scales(Encoders all) {
  const std::size_t first_block = first_ / format.block;
  sums_.assign((end_ - 1) / format.block + 1 - first_block, 0);
  for (const RangeEncoder* encoder : all) {
    const auto& other = static_cast<const PlaneEncoder&>(*encoder);
    const double* piece = other.pieces_.data();
    for_each_tile(other.end_ - other.first_, [&](std::size_t offset, std::size_t count) {
      for_each_piece(format.block, other.first_ + offset, count, [&](std::size_t block, auto...) {
        if (block - first_block < sums_.size()) sums_[block - first_block] += *piece;
        ++piece;
      });
    });
  }
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const std::size_t block = first_block + i;
    const float scale = scale_of(static_cast<formats::Word>(block), sums_[i]);
    // A block that several threads share belongs to the first.
    if (block * format.block >= first_) formats::field<float>(message_, 0)[block] = scale;
  }
}

}  // namespace gossip::compressors
