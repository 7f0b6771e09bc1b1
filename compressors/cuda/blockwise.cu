// `rotated-sign` and the `int` family. Each thread holds a strip of 16 consecutive elements in its
// registers, so a block of the compressor belongs to a run of neighbouring threads.
#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/tile_share.cuh"
#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

constexpr Word strip_size = block_elements / block_threads;
static_assert(strip_size == smallest_block && block_elements == largest_block);

/// The place of a thread's strip in its tensor.
struct StripPlace {
  __device__ StripPlace(const Tile& tile, const BlockFormat& format)
      : first(tile.first + strip_size * threadIdx.x),
        block(first / format.block),
        block_size(first < format.elements ? format.block_size(block) : 0),
        tile_block_size(format.block_size(tile.first / format.block)),
        starts_block(block_size > 0 && first % format.block == 0) {}

  Word first;
  Word block;
  Word block_size;       // 0 past the end of the tensor
  Word tile_block_size;  // of the tile's largest block, and so the same in all its threads
  bool starts_block;
};

struct Strip {
  float at[strip_size];  // NOLINT(*-avoid-c-arrays): device code

  /// Elements past the end of the tensor read as 0.
  __device__ static Strip load(const Tile& tile, const Sum& sum, Word first) {
    const TensorSum values(sum, tile);
    Strip strip{};
    for (Word i = 0; i < strip_size; i += quad_size) {
      const Quad quad = values.at(QuadPlace{first + i, tile.size});
      for (Word k = 0; k < quad_size; ++k) strip.at[i + k] = quad.at[k];
    }
    return strip;
  }

  __device__ void add_to(Vector target, float scale, const Tile& tile, Word first) const {
    for (Word i = 0; i < strip_size; i += quad_size) {
      const QuadPlace place{first + i, tile.size};
      place.add(tensor_of(target, tile), scale, {{at[i], at[i + 1], at[i + 2], at[i + 3]}});
    }
  }

  /// Negates the elements whose bits are set.
  __device__ void apply_signs(Word signs) {
    for (Word k = 0; k < strip_size; ++k) at[k] = (signs >> k & 1) != 0 ? -at[k] : at[k];
  }
};

/// Folds the values of the threads that share a block. All threads of the tile must call it.
template <class T, class Fold>
__device__ T fold_over_block(T value, const StripPlace& place, const Fold& fold) {
  for (Word stride = strip_size; stride < place.tile_block_size; stride *= 2) {
    value = fold(value, from_partner(value, stride / strip_size));
  }
  return value;
}

/// Has the butterflies of the CPU's transform, in the same order. All threads must call it.
__device__ void hadamard_transform(Strip& strip, const StripPlace& place) {
  for (Word stride = 1; stride < strip_size; stride *= 2) {
    for (Word k = 0; k < strip_size; ++k) {
      if ((k & stride) != 0 || stride >= place.block_size) continue;
      const float lower = strip.at[k];
      strip.at[k] = lower + strip.at[k | stride];
      strip.at[k | stride] = lower - strip.at[k | stride];
    }
  }
  for (Word stride = strip_size; stride < place.tile_block_size; stride *= 2) {
    for (float& own : strip.at) {
      const float other = from_partner(own, stride / strip_size);
      if (stride < place.block_size) own = (place.first & stride) != 0 ? other - own : own + other;
    }
  }
}

__device__ Word random_signs(const Origin& origin, const Tile& tile, Word first) {
  return RotatedSignScheme::random_signs(random_of(origin, tile), first) >> first % word_bits;
}

__global__ void encode_rotated(const Tile* tiles, Parts parts, Sum sum, RotatedSignScheme scheme,
                               Origin origin) {
  const Tile tile = tiles[blockIdx.x];
  const BlockFormat format = scheme.format(tile.size);
  const StripPlace place(tile, format);
  const auto size = static_cast<float>(place.block_size);
  Strip strip = Strip::load(tile, sum, place.first);
  strip.apply_signs(random_signs(origin, tile, place.first));
  for (float& value : strip.at) value *= place.block_size > 0 ? 1 / size : 0;
  hadamard_transform(strip, place);

  Word negatives = 0;
  double total = 0;
  for (Word k = 0; k < strip_size; ++k) {
    negatives |= (strip.at[k] < 0 ? 1U : 0U) << k;
    total += fabsf(strip.at[k]);
  }
  total = fold_over_block(total, place, [](double a, double b) { return a + b; });
  negatives |= from_partner(negatives, 1) << strip_size;
  if (place.starts_block) {
    field<float>(parts.of(tile), 0)[place.block] = static_cast<float>(total / size);
  }
  if (place.block_size > 0 && place.first % word_bits == 0) {
    *field<Word>(parts.of(tile), format.code_offset(place.first)) = negatives;
  }
}

__global__ void add_rotated(const Tile* tiles, Parts parts, Vector target, float scale,
                            RotatedSignScheme scheme, Origin origin) {
  const Tile tile = tiles[blockIdx.x];
  const BlockFormat format = scheme.format(tile.size);
  const StripPlace place(tile, format);
  const bool is_inside = place.block_size > 0;
  const Word negatives =
      is_inside ? *field<Word>(parts.of(tile), format.code_offset(place.first)) : 0;
  const float mean = is_inside ? field<float>(parts.of(tile), 0)[place.block] : 0;
  Strip strip{};
  for (float& value : strip.at) value = 1;
  strip.apply_signs(negatives >> place.first % word_bits);
  hadamard_transform(strip, place);
  for (float& value : strip.at) value = RotatedSignScheme::saturated(value * mean);
  strip.apply_signs(random_signs(origin, tile, place.first));
  strip.add_to(target, scale, tile, place.first);
}

__global__ void encode_ints(const Tile* tiles, Parts parts, Sum sum, IntScheme scheme,
                            Origin /*origin*/) {
  const Tile tile = tiles[blockIdx.x];
  const BlockFormat format = scheme.format(tile.size);
  const StripPlace place(tile, format);
  const Strip strip = Strip::load(tile, sum, place.first);

  // Magnitudes order as their bits do, with NaN above infinity. A maximum of floats would drop NaN.
  const auto larger = [](Word a, Word b) { return a > b ? a : b; };
  Word largest_bits = 0;
  for (const float value : strip.at) largest_bits = larger(largest_bits, bits_of(fabsf(value)));
  const float largest = float_of(fold_over_block(largest_bits, place, larger));
  if (place.starts_block) field<float>(parts.of(tile), 0)[place.block] = largest;

  Word word = 0;
  for (Word k = 0; k < strip_size; ++k) {
    const Word i = place.first + k;
    if (i >= tile.size) continue;
    const Word shift = k * scheme.bits % word_bits;
    word = (shift == 0 ? 0 : word) | scheme.encode(strip.at[k], largest) << shift;
    if (shift + scheme.bits == word_bits || i + 1 == tile.size) {
      *field<Word>(parts.of(tile), format.code_offset(i)) = word;
    }
  }
}

__global__ void add_ints(const Tile* tiles, Parts parts, Vector target, float scale,
                         IntScheme scheme, Origin /*origin*/) {
  const Tile tile = tiles[blockIdx.x];
  const BlockFormat format = scheme.format(tile.size);
  float* const tensor = tensor_of(target, tile);
  for_each_quad(tile, [&](const QuadPlace& place) {
    const float largest = field<float>(parts.of(tile), 0)[place.i / format.block];
    const Word word = *field<Word>(parts.of(tile), format.code_offset(place.i));
    Quad quad{};
    for (Word k = 0; k < quad_size; ++k) {
      const Word shift = (place.i + k) * scheme.bits % word_bits;
      quad.at[k] = scheme.decode(word >> shift & ((1U << scheme.bits) - 1), largest);
    }
    place.add(tensor, scale, quad);
  });
}

template <class Scheme>
class BlockCoder final : public DeviceCoder {
 public:
  using Encode = void (*)(const Tile*, Parts, Sum, Scheme, Origin);
  using Add = void (*)(const Tile*, Parts, Vector, float, Scheme, Origin);

  BlockCoder(CoderContext context, Scheme scheme, Encode encode_kernel, Add add_kernel)
      : context_(std::move(context)), scheme_(scheme), encode_(encode_kernel), add_(add_kernel) {}

  void encode(const Message& message, const Sum& sum) override {
    context_.tiling.for_each_tile(encode_, context_.parts(message), sum, scheme_, message.origin);
  }
  void decode_add(Vector target, float scale, const Message& message) override {
    context_.tiling.for_each_tile(add_, context_.parts(message), target, scale, scheme_,
                                  message.origin);
  }

 private:
  CoderContext context_;
  Scheme scheme_;
  Encode encode_;
  Add add_;
};

}  // namespace

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, RotatedSignScheme scheme) {
  return std::make_unique<BlockCoder<RotatedSignScheme>>(context, scheme, encode_rotated,
                                                         add_rotated);
}

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, IntScheme scheme) {
  return std::make_unique<BlockCoder<IntScheme>>(context, scheme, encode_ints, add_ints);
}

}  // namespace gossip::cuda
