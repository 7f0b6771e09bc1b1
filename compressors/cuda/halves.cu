#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/halves.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

__global__ void encode_halves(const Tile* tiles, Parts parts, Sum sum, Half format) {
  const Tile tile = tiles[blockIdx.x];
  const TensorSum values(sum, tile);
  Word* const pairs = field<Word>(parts.of(tile), 0);
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad quad = values.at(place);
    for (Word k = 0; k < quad_size; k += 2) {
      const Word second = place.holds(k + 1) ? narrow(format, quad.at[k + 1]) : 0;
      if (place.holds(k)) pairs[(place.i + k) / 2] = narrow(format, quad.at[k]) | second << 16;
    }
  });
}

__global__ void add_halves(const Tile* tiles, Parts parts, Vector target, float scale,
                           Half format) {
  const Tile tile = tiles[blockIdx.x];
  float* const tensor = tensor_of(target, tile);
  const Word* const pairs = field<Word>(parts.of(tile), 0);
  for_each_quad(tile, [&](const QuadPlace& place) {
    Quad quad{};
    for (Word k = 0; k < quad_size; k += 2) {
      const Word pair = place.holds(k) ? pairs[(place.i + k) / 2] : 0;
      quad.at[k] = widen(format, pair & 0xFFFF);
      quad.at[k + 1] = widen(format, pair >> 16);
    }
    place.add(tensor, scale, quad);
  });
}

class HalfCoder final : public DeviceCoder {
 public:
  HalfCoder(CoderContext context, Half format) : context_(std::move(context)), format_(format) {}

  void encode(const Message& message, const Sum& sum) override {
    context_.tiling.for_each_tile(encode_halves, context_.parts(message), sum, format_);
  }
  void decode_add(Vector target, float scale, const Message& message) override {
    context_.tiling.for_each_tile(add_halves, context_.parts(message), target, scale, format_);
  }

 private:
  CoderContext context_;
  Half format_;
};

}  // namespace

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, Half rounding) {
  return std::make_unique<HalfCoder>(context, rounding);
}

}  // namespace gossip::cuda
