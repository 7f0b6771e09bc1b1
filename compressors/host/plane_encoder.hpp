#pragma once

#include "compressors/formats/scheme.hpp"
#include "compressors/range_encoder.hpp"
#include "core/vector_kernels.hpp"

#include <vector>

namespace gossip::compressors {

/// The base of the encoders of `sign` and `qsgd`. It finds Σ |v| or Σ v² of each block.
class PlaneEncoder : public RangeEncoder {
 public:
  PlaneEncoder(const formats::PlaneScheme& scheme, simd::Norm norm)
      : format(scheme.format(1)), norm_(norm) {}

  void begin(std::size_t elements, std::span<std::byte> message, const MessageOrigin& origin) final;
  void observe(std::size_t first, std::span<const float> tile) final;
  std::size_t finish_range(Encoders all, TileSource& source) final;

 protected:
  [[nodiscard]] formats::Word* planes(std::size_t first) const {
    return formats::field<formats::Word>(message_, format.group_offset(first));
  }

  formats::PlaneFormat format;
  Random random;

 private:
  /// Takes the sum of a block that is about to be packed, and returns the block's float.
  virtual float scale_of(formats::Word block, double sum) = 0;
  virtual void pack(std::size_t first, std::span<const float> tile) = 0;
  [[nodiscard]] bool packs_need_scales() const { return format.planes > 1; }

  /// Sets the scales of the blocks that overlap the observed range.
  void set_scales(Encoders all);

  simd::Norm norm_;
  std::byte* message_ = nullptr;
  // The observed range.
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  // It has a sum for each tile and block. They are added in order only at the end, so the number of
  // threads changes no bit.
  std::vector<double> pieces_;
  std::vector<double> sums_;
};

}  // namespace gossip::compressors
