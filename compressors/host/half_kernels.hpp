#pragma once

#include "compressors/formats/scheme.hpp"

#include <cstdint>
#include <span>

namespace gossip::simd {

/// Rounds to nearest even. fp16 saturates at its largest finite value; NaN stays NaN.
void round_to_half(DataType format, std::span<const float> values, std::uint16_t* halves);

/// Computes target += scale * halves.
void add_halves(DataType format, const std::uint16_t* halves, float scale, std::span<float> target);

/// Computes target = halves, which is exact.
void widen_halves(DataType format, const std::uint16_t* halves, std::span<float> target);

/// Does the same only at the elements of the target that do not round to their half.
void widen_changed_halves(DataType format, const std::uint16_t* halves, std::span<float> target);

}  // namespace gossip::simd
