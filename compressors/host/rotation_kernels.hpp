#pragma once

#include "compressors/formats/blockwise.hpp"

#include <span>

// The random rotation of `rotated-sign`. `first` is the position of the values in their tensor, and
// is a multiple of 32.
namespace gossip::simd {

/// Writes the values times their random signs, padded with zeros to a multiple of 32.
void apply_random_signs(std::span<const float> values, Random random, formats::Word first,
                        float* result);

/// Computes values = H (factor * values), where H is the Hadamard matrix of ±1 entries. The size
/// must be a power of two. Strides run from shortest to longest, which fixes the rounding.
void hadamard_transform(std::span<float> values, float factor);

/// Computes result = factor * H s, saturated, where s is -1 for each set bit and 1 for each other.
void transform_signs(const std::uint8_t* signs, float factor, std::span<float> result);

/// Computes target += scale * the values times their random signs. `values` must be readable up to
/// a multiple of 32 elements.
void add_with_random_signs(const float* values, Random random, formats::Word first, float scale,
                           std::span<float> target);

}  // namespace gossip::simd
