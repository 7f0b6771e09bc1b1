// `sign` sends the sign of each element, and the mean magnitude of each block.
#include "compressors/built_in.hpp"
#include "compressors/host/plane_decoder.hpp"
#include "compressors/host/plane_encoder.hpp"

namespace gossip::compressors {
namespace {

using namespace formats;

class SignEncoder final : public PlaneEncoder {
 public:
  explicit SignEncoder(const PlaneScheme& scheme) : PlaneEncoder(scheme, simd::Norm::magnitudes) {}

 private:
  float scale_of(Word block, double magnitudes) override {
    return static_cast<float>(magnitudes / format.block_size(block));
  }
  void pack(std::size_t first, std::span<const float> tile) override {
    simd::pack_signs(tile, planes(first));
  }
};

class Sign final : public TiledCompressor<PlaneScheme, SignEncoder, PlaneDecoder> {
 public:
  explicit Sign(Word block) : TiledCompressor("sign" + block_suffix(block), {block, 1, {}}) {}

  // With one scale for a large tensor the limit is too low to train with, so it only causes a
  // warning.
  [[nodiscard]] Stability stability(std::size_t elements) const override {
    const Word block = settings().block;
    return {.directed_limit = 2 / static_cast<double>(std::min<std::size_t>(elements, block)),
            .keep_to_limit = block != max_tensor_size};
  }
};

}  // namespace

CompressorPtr sign(Spec& spec) { return std::make_shared<Sign>(take_block(spec)); }

}  // namespace gossip::compressors
