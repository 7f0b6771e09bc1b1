// `rotated-sign` is DRIVE (Vargaftik and others, 2021). A random rotation spreads each large
// element over its block, so that one bit per element approximates heavy-tailed values as well as
// Gaussian ones.
#include "compressors/blockwise.hpp"
#include "compressors/host/bit_kernels.hpp"
#include "compressors/host/blocks.hpp"
#include "compressors/host/rotation_kernels.hpp"
#include "core/vector_kernels.hpp"

namespace gossip::compressors {
namespace {

using formats::RotatedSignScheme;
using formats::Word;

/// The rotated values of one tile, or of one block if that is larger.
class RotatedValues {
 public:
  explicit RotatedValues(Word block) : capacity_(std::max<std::size_t>(block, tile_size)) {}

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  /// Returns the storage for the values from `first` on, including the padding of the last block.
  std::span<float> storage_at(std::size_t first, const formats::BlockFormat& format) {
    return std::span(values_).first(std::min(capacity_, format.elements - first));
  }

 private:
  alignas(64) std::array<float, formats::largest_block> values_{};
  std::size_t capacity_;
};

class RotatedSignEncoder final : public BlockEncoder<RotatedSignScheme> {
 public:
  using BlockEncoder::BlockEncoder;

 private:
  void encode_blocks(std::size_t first, std::span<const float> values) override {
    const std::span<float> rotated = rotated_.storage_at(first, part.format);
    float* const means = part.scales(first);
    simd::apply_random_signs(values, part.random, static_cast<Word>(first), rotated.data());
    std::ranges::fill(rotated.subspan(values.size()), 0.0F);
    for_each_block(
        rotated, scheme.block, [&](std::size_t index, std::size_t /*start*/, auto block) {
          const auto size = static_cast<float>(block.size());
          simd::hadamard_transform(block, 1 / size);
          means[index] = static_cast<float>(simd::sum_of(simd::Norm::magnitudes, block) / size);
        });
    simd::pack_signs(rotated, part.codes(first));
  }

  RotatedValues rotated_{scheme.block};
};

class RotatedSignDecoder final : public BlockDecoder<RotatedSignScheme> {
 public:
  using BlockDecoder::BlockDecoder;

  void add(std::size_t first, float scale, std::span<float> tile) override {
    part.prefetch_after(first);
    const std::size_t offset = first & (rotated_.capacity() - 1);
    const std::span<float> rotated = rotated_.storage_at(first - offset, part.format);
    if (offset == 0) {
      const float* const means = part.scales(first);
      const auto* const signs = reinterpret_cast<const std::uint8_t*>(part.codes(first));
      for_each_block(rotated, scheme.block, [&](std::size_t index, std::size_t start, auto block) {
        simd::transform_signs(signs + start / 8, means[index], block);
      });
    }
    simd::add_with_random_signs(&rotated[offset], part.random, static_cast<Word>(first), scale,
                                tile);
  }

 private:
  RotatedValues rotated_{scheme.block};
};

}  // namespace

CompressorPtr rotated_sign(Spec& spec) {
  return make_blockwise<RotatedSignEncoder, RotatedSignDecoder>(spec, RotatedSignScheme{256});
}

}  // namespace gossip::compressors
