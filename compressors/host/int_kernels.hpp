#pragma once

#include "compressors/formats/blockwise.hpp"

#include <span>

// `int2`, `int4` and `int8` on up to `formats::largest_block` elements. `largest` has a float for
// each block that the elements cover, and they either start a block or lie within one.
namespace gossip::simd {

void encode_ints(std::span<const float> values, formats::IntScheme scheme, float* largest,
                 formats::Word* codes);

/// target += scale * the decoded values.
void add_ints(const float* largest, const formats::Word* codes, formats::IntScheme scheme,
              float scale, std::span<float> target);

}  // namespace gossip::simd
