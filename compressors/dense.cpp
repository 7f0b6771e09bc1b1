// `none`, `fp16` and `bf16` send every element, either unchanged or rounded to 16 bits.
#include "compressors/built_in.hpp"
#include "compressors/formats/words.hpp"
#include "compressors/host/half_kernels.hpp"
#include "core/vector_kernels.hpp"

#include <algorithm>
#include <optional>

namespace gossip::compressors {
namespace {

using formats::DenseScheme;
using formats::field;

class DenseEncoder final : public TileEncoder {
 public:
  explicit DenseEncoder(DenseScheme scheme) : rounding_(scheme.rounding) {}

  void begin(std::size_t /*elements*/, std::span<std::byte> message,
             const MessageOrigin& /*origin*/) override {
    message_ = message;
  }
  void observe(std::size_t first, std::span<const float> tile) override {
    if (rounding_) {
      simd::round_to_half(*rounding_, tile, field<std::uint16_t>(message_.data(), 0) + first);
    } else if (exceeds_cache()) {
      simd::stream_copy(tile, field<float>(message_.data(), first));
    } else {
      std::copy(tile.begin(), tile.end(), field<float>(message_.data(), first));
    }
  }
  std::size_t finish(TileSource& /*source*/) override {
    if (exceeds_cache()) simd::end_streaming();
    return message_.size();
  }

 private:
  [[nodiscard]] bool exceeds_cache() const { return message_.size() >= std::size_t{1} << 20; }

  std::optional<DataType> rounding_;
  std::span<std::byte> message_;
};

class DenseDecoder final : public TileDecoder {
 public:
  explicit DenseDecoder(DenseScheme scheme) : rounding_(scheme.rounding) {}

  void begin(std::size_t /*elements*/, std::span<const std::byte> message,
             const MessageOrigin& /*origin*/) override {
    message_ = message.data();
  }
  void add(std::size_t first, float scale, std::span<float> tile) override {
    if (rounding_) {
      simd::add_halves(*rounding_, field<std::uint16_t>(message_, 0) + first, scale, tile);
    } else {
      simd::add_scaled(scale, field<float>(message_, first), tile);
    }
  }

 private:
  std::optional<DataType> rounding_;
  const std::byte* message_ = nullptr;
};

using Dense = TiledCompressor<DenseScheme, DenseEncoder, DenseDecoder>;

}  // namespace

CompressorPtr none(Spec& spec) { return std::make_shared<Dense>(spec.name(), DenseScheme{}); }
CompressorPtr fp16(Spec& spec) {
  return std::make_shared<Dense>(spec.name(), DenseScheme{DataType::float16});
}
CompressorPtr bf16(Spec& spec) {
  return std::make_shared<Dense>(spec.name(), DenseScheme{DataType::bfloat16});
}

}  // namespace gossip::compressors
