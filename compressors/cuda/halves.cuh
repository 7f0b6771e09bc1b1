#pragma once

#include "compressors/cuda/tile_codecs.hpp"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {

class HalfCoder {
 public:
  __device__ HalfCoder(const HalfCodec& codec, const Tile& tile)
      : format_(codec.format), tile_(tile) {}

  [[nodiscard]] __device__ Quad decode(const MessageView& message, const QuadPlace& place) const {
    const Word* const pairs = formats::field<Word>(message.part(tile_), 0);
    Quad quad{};
    for (Word k = 0; k < quad_size; k += 2) {
      const Word pair = place.holds(k) ? pairs[(place.i + k) / 2] : 0;
      quad.at[k] = widen(format_, pair & 0xFFFF);
      quad.at[k + 1] = widen(format_, pair >> 16);
    }
    return quad;
  }

  __device__ void encode(const MessageView& message, SharedTile values) const {
    Word* const pairs = formats::field<Word>(message.part(tile_), 0);
    for (Word row = 0; row < tile_rows; ++row) {
      const QuadPlace place = QuadPlace::in_row(tile_, row);
      const Quad quad = values.own(row);
      for (Word k = 0; k < quad_size; k += 2) {
        if (!place.holds(k)) continue;
        pairs[(place.i + k) / 2] = narrow(format_, quad.at[k]) | narrow(format_, quad.at[k + 1])
                                                                     << 16;
      }
    }
  }

 private:
  DataType format_;
  const Tile& tile_;
};

}  // namespace gossip::cuda
