#pragma once

#include "compressors/cuda/tile_codecs.hpp"
#include "core/cuda/collectives.cuh"

// The device code of `sign` and `qsgd`. Each warp encodes a span of 512 elements, with one lane per
// element of a group of 32, so that a warp ballot produces a word of the message.
namespace gossip::cuda {

constexpr Word span_elements = block_elements / block_warps;

/// The part of a block that lies in one span.
struct Piece {
  Word block;
  Word first;
  Word end;
};

class PlaneCoder {
 public:
  __device__ PlaneCoder(const PlaneCodec& codec, const Tile& tile)
      : codec_(codec), tile_(tile), first_word_(static_cast<Word>(format().group_offset(0))) {}

  [[nodiscard]] __device__ Quad decode(const MessageView& message, const QuadPlace& place) const {
    std::byte* const part = message.part(tile_);
    const Word* const words = group_of(part, place.i);
    const Word shift = place.i % formats::word_bits;
    Quad levels = is_sign() ? Quad{{1, 1, 1, 1}} : Quad{};
    for (Word plane = codec_.scheme.planes - 1; plane > 0; --plane) {
      const Word bits = words[plane] >> shift;
      for (Word k = 0; k < quad_size; ++k) {
        levels.at[k] += levels.at[k] + ((bits >> k & 1) != 0 ? 1.0F : 0.0F);
      }
    }

    const float* const units = formats::field<float>(part, 0);
    const Word negatives = words[0] >> shift;
    Quad quad{};
    for (Word k = 0; k < quad_size; ++k) {
      const float unit = place.holds(k) ? units[codec_.block.quotient(place.i + k)] : 0;
      quad.at[k] = (negatives >> k & 1) != 0 ? -(levels.at[k] * unit) : levels.at[k] * unit;
    }
    return quad;
  }

  /// Sums the pieces of the blocks' norms. Signs need no norm, so they are packed at once.
  __device__ void encode(const MessageView& message, SharedTile values) const {
    for_each_piece([&](const Piece& piece) {
      const double total = sum_of(piece, values);
      if (lane_index() == 0) sums_of(piece.block)[piece.first / span_elements] = total;
    });
    if (is_sign()) pack_signs(message, values);
  }

  /// Returns the sum of a piece's magnitudes or squares to every lane.
  [[nodiscard]] __device__ double sum_of(const Piece& piece, SharedTile values) const {
    double total = 0;
    for (Word i = piece.first + lane_index(); i < piece.end; i += warp_threads) {
      const double value = values.at(i);
      total += is_sign() ? fabs(value) : value * value;
    }
    return warp_sum(total);
  }

  __device__ void pack_signs(const MessageView& message, SharedTile values) const {
    pack(message, values, span_first(), span_end(), [](Word /*i*/, float /*value*/) { return 0U; });
  }

  /// Writes a block's float, from its sum.
  __device__ void set_scale(const MessageView& message, Word block, double total) const {
    const Word size = format().block_size(block);
    formats::field<float>(message.part(tile_), 0)[block] =
        is_sign() ? static_cast<float>(total / size) : codec_.scheme.rule.unit(total, size);
  }

  /// Packs the planes of `qsgd` for a part of this warp's span. `factor_at(i)` turns an element's
  /// magnitude into a level.
  template <class FactorOf>
  __device__ void pack_levels(const MessageView& message, SharedTile values, Word first, Word end,
                              const FactorOf& factor_at) const {
    const formats::Dither dither(message.random(tile_));
    const auto top = static_cast<float>(codec_.scheme.rule.levels);
    pack(message, values, first, end, [&](Word i, float value) {
      const float level = fabsf(value) * factor_at(i) + dither.at(i);
      return static_cast<Word>(level < top ? level : top);
    });
  }

  /// Calls `body(piece)` for each piece of this warp's span.
  template <class Body>
  __device__ void for_each_piece(const Body& body) const {
    for (Word first = span_first(); first < span_end();) {
      const Word block = codec_.block.quotient(first);
      const Word end = min(span_end(), block * codec_.scheme.block + format().block_size(block));
      body(Piece{block, first, end});
      first = end;
    }
  }

  /// Returns the sums of a block's pieces, indexed by span. No two pieces have the same sum of a
  /// block's and a span's number, so the blocks can share one array.
  [[nodiscard]] __device__ double* sums_of(Word block) const {
    return codec_.piece_sums + codec_.starts[tile_.tensor] + block;
  }
  [[nodiscard]] __device__ float factor_of(double squares) const {
    return codec_.scheme.rule.factor(squares);
  }
  [[nodiscard]] __device__ bool is_sign() const { return codec_.scheme.planes == 1; }
  [[nodiscard]] __device__ formats::PlaneFormat format() const {
    return {{tile_.size, codec_.scheme.block}, codec_.scheme.planes};
  }
  [[nodiscard]] __device__ Word span_first() const {
    return tile_.first + warp_index() * span_elements;
  }
  [[nodiscard]] __device__ Word span_end() const {
    return min(span_first() + span_elements, tile_.size);
  }

 private:
  /// Packs the planes of whole groups, where `level_of(i, value)` is an element's level.
  template <class LevelOf>
  __device__ void pack(const MessageView& message, SharedTile values, Word first, Word end,
                       const LevelOf& level_of) const {
    std::byte* const part = message.part(tile_);
    for (Word group = first; group < end; group += formats::word_bits) {
      const Word i = group + lane_index();
      const float value = values.at(i);
      const Word code = (i < tile_.size ? level_of(i, value) : 0) << 1 | (value < 0 ? 1 : 0);
      Word own_word = 0;
      for (Word plane = 0; plane < codec_.scheme.planes; ++plane) {
        const Word word = __ballot_sync(full_warp_mask, static_cast<int>(code >> plane & 1));
        if (plane == lane_index()) own_word = word;
      }
      if (lane_index() < codec_.scheme.planes) group_of(part, group)[lane_index()] = own_word;
    }
  }

  [[nodiscard]] __device__ Word* group_of(std::byte* part, Word i) const {
    return formats::field<Word>(
        part, std::size_t{first_word_} + i / formats::word_bits * codec_.scheme.planes);
  }

  const PlaneCodec& codec_;
  const Tile& tile_;
  Word first_word_;
};

class SmallBlockCoder : public PlaneCoder {
 public:
  using PlaneCoder::PlaneCoder;

  /// Returns true if each span consists of whole blocks, and each block of whole groups.
  static bool takes(const formats::PlaneScheme& scheme) {
    return span_elements % scheme.block == 0 && scheme.block % formats::word_bits == 0;
  }

  // NOLINTNEXTLINE(*-shadowing-base-method): the kernel is a template on its coder
  __device__ void encode(const MessageView& message, SharedTile values) const {
    for_each_piece([&](const Piece& block) {
      const double total = sum_of(block, values);
      if (lane_index() == 0) set_scale(message, block.block, total);
      if (is_sign()) return;
      pack_levels(message, values, block.first, block.end,
                  [factor = factor_of(total)](Word /*i*/) { return factor; });
    });
    if (is_sign()) pack_signs(message, values);
  }
};

}  // namespace gossip::cuda
