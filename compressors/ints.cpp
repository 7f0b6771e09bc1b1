// `int2`, `int4` and `int8` round to the nearest of evenly spaced levels, which each block scales
// by its largest magnitude.
#include "compressors/blockwise.hpp"
#include "compressors/host/int_kernels.hpp"

namespace gossip::compressors {
namespace {

using formats::IntScheme;

class IntEncoder final : public BlockEncoder<IntScheme> {
 public:
  using BlockEncoder::BlockEncoder;

 private:
  void encode_blocks(std::size_t first, std::span<const float> values) override {
    simd::encode_ints(values, scheme, part.scales(first), part.codes(first));
  }
};

class IntDecoder final : public BlockDecoder<IntScheme> {
 public:
  using BlockDecoder::BlockDecoder;

  void add(std::size_t first, float scale, std::span<float> tile) override {
    part.prefetch_after(first);
    simd::add_ints(part.scales(first), part.codes(first), scheme, scale, tile);
  }
};

CompressorPtr ints(Spec& spec, formats::Word bits) {
  return make_blockwise<IntEncoder, IntDecoder>(
      spec, IntScheme{.block = IntScheme::default_block, .bits = bits});
}

}  // namespace

CompressorPtr int2(Spec& spec) { return ints(spec, 2); }
CompressorPtr int4(Spec& spec) { return ints(spec, 4); }
CompressorPtr int8(Spec& spec) { return ints(spec, 8); }

}  // namespace gossip::compressors
