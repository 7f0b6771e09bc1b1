#pragma once

#include "compressors/cuda/divisor.hpp"
#include "compressors/formats/scheme.hpp"
#include "core/cuda/tiling.hpp"

#include <gossip/compressor.hpp>

#include <variant>

// The part of a compressor that runs inside the fused pass, while a tile is in shared memory. Each
// type here holds a kernel's arguments, and names the device class that does the work. That class
// is made from it and a tile, and all threads of the block call its members together:
//
//   Quad decode(const MessageView& message, const QuadPlace& place) const;
//   void encode(const MessageView& message, SharedTile values) const;
namespace gossip::cuda {

using formats::Word;

/// A message, as a kernel sees it.
struct MessageView {
  std::byte* bytes = nullptr;
  const std::size_t* part_offsets = nullptr;
  MessageOrigin origin;

  [[nodiscard]] GOSSIP_HOST_DEVICE std::byte* part(const Tile& tile) const {
    return bytes + part_offsets[tile.tensor];
  }
  [[nodiscard]] GOSSIP_HOST_DEVICE Random random(const Tile& tile) const {
    return MessageOrigin{origin.seed, origin.worker, origin.round, origin.tensor + tile.tensor}
        .random();
  }
};

/// For a pass without a compressor, and for a compressor that has no work inside the pass.
struct NoCodec {
  using Coder = class NoCoder;
};

/// `fp16` and `bf16`.
struct HalfCodec {
  using Coder = class HalfCoder;

  DataType format;
};

struct IntCodec {
  using Coder = class IntCoder;

  formats::IntScheme scheme{};
  Divisor block{scheme.block};
};

struct RotatedSignCodec {
  using Coder = class RotatedSignCoder;

  formats::RotatedSignScheme scheme{};
  Divisor block{scheme.block};
};

/// `sign` and `qsgd`. A block may be as large as its tensor, so the pass only sums pieces of it.
struct PlaneCodec {
  using Coder = class PlaneCoder;

  formats::PlaneScheme scheme{};
  const std::size_t* starts = nullptr;  // Each tensor starts here in the next two arrays.
  double* piece_sums = nullptr;
  float* factors = nullptr;  // `qsgd` turns each block's magnitudes into levels with these.
  Divisor block{scheme.block};
};

/// `sign` and `qsgd` with blocks that fit one warp, so that the pass completes their message.
struct SmallBlockCodec : PlaneCodec {
  using Coder = class SmallBlockCoder;
};

/// The k-th largest key of a tensor lies in [low, low + 2^bits), and `wanted` of the keys in that
/// range are among the largest k. A selection narrows the range until `bits` is 0.
struct Cut {
  std::int32_t low;
  Word bits;
  Word wanted;
};

/// `topk`. The pass counts the first digit of its radix selection. Each array is indexed by tensor.
struct SelectionCodec {
  using Coder = class SelectionCoder;

  const Word* kept_counts;
  Cut* cuts;
  Word* histograms;
  Word* tiles_counted;
};

using TileCodec = std::variant<NoCodec, HalfCodec, IntCodec, RotatedSignCodec, PlaneCodec,
                               SmallBlockCodec, SelectionCodec>;

}  // namespace gossip::cuda
