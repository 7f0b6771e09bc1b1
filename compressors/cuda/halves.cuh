#pragma once

#include "compressors/formats/scheme.hpp"

#include <cuda_fp16.h>
#include <cuda_runtime.h>

namespace gossip::formats {

__device__ inline Word narrow(Half format, float value) {
  const Word bits = bits_of(value);
  if (value != value) return (bits >> 16 & 0x8000) | 0x7FFF;  // NOLINT(*-redundant-expression)
  if (format == Half::bf16) return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return __half_as_ushort(__float2half_rn(fminf(fmaxf(value, -65504.0F), 65504.0F)));
}

__device__ inline float widen(Half format, Word half) {
  if (format == Half::bf16) return float_of(half << 16);
  return __half2float(__ushort_as_half(static_cast<unsigned short>(half)));
}

}  // namespace gossip::formats
