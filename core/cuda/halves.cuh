#pragma once

#include <gossip/view.hpp>

#include <cuda_fp16.h>
#include <cuda_runtime.h>

// Conversions between float32 and the bits of a 16-bit type, which round as the CPU's do.
namespace gossip::cuda {

__device__ inline std::uint32_t narrow(DataType type, float value) {
  const std::uint32_t bits = __float_as_uint(value);
  if (value != value) return (bits >> 16 & 0x8000) | 0x7FFF;  // NOLINT(*-redundant-expression)
  if (type == DataType::bfloat16) return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return __half_as_ushort(__float2half_rn(fminf(fmaxf(value, -65504.0F), 65504.0F)));
}

__device__ inline float widen(DataType type, std::uint32_t half) {
  if (type == DataType::bfloat16) return __uint_as_float(half << 16);
  return __half2float(__ushort_as_half(static_cast<unsigned short>(half)));
}

}  // namespace gossip::cuda
