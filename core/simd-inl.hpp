// Helpers for Highway kernels. Highway compiles a kernel's file once for each instruction set, so
// this header has its toggling guard instead of `#pragma once`.
#if defined(GOSSIP_CORE_SIMD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GOSSIP_CORE_SIMD_INL_HPP
#undef GOSSIP_CORE_SIMD_INL_HPP
#else
#define GOSSIP_CORE_SIMD_INL_HPP
#endif

#include "core/layout.hpp"

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// At most 16 lanes, so that the 32 elements of a packed word are whole vectors.
using Floats = hn::CappedTag<float, 16>;

/// Asks for the same place in the next tile. A stage touches its operands in bursts, which the
/// hardware's prefetcher follows badly; this keeps memory busy while the other stages compute.
HWY_INLINE void prefetch_next_tile(const float* values) {
  // As an integer, since the address may lie past the end of the tensor. That is harmless.
  const auto address = reinterpret_cast<std::uintptr_t>(values) + tile_size * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
}

/// Calls `body(tag, i)` on whole vectors, and then on each element that is left.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) body(Floats(), i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
