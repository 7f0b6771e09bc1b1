#pragma once

#include "compressors/formats/scheme.hpp"
#include "compressors/host/bit_kernels.hpp"
#include "core/prefetch.hpp"

#include <gossip/compressor.hpp>

namespace gossip::compressors {

/// Decodes `sign`, which has one plane, and `qsgd`, which has more.
class PlaneDecoder final : public TileDecoder {
 public:
  explicit PlaneDecoder(const formats::PlaneScheme& scheme) : format_(scheme.format(1)) {}

  void begin(std::size_t elements, std::span<const std::byte> message,
             const MessageOrigin& /*origin*/) override {
    format_.elements = static_cast<formats::Word>(elements);
    message_ = message.data();
  }

  void add(std::size_t first, float scale, std::span<float> tile) override {
    units_.broadcast(formats::field<float>(message_, 0), format_.block, first, tile.size());
    const auto* const words = formats::field<formats::Word>(message_, format_.group_offset(first));
    prefetch_message(words, format_.planes);
    if (format_.planes == 1) {
      simd::add_signs(words, units_, scale, tile);
    } else {
      simd::add_levels(words, format_.planes, units_, scale, tile);
    }
  }

 private:
  TileScales units_;
  formats::PlaneFormat format_;
  const std::byte* message_ = nullptr;
};

}  // namespace gossip::compressors
