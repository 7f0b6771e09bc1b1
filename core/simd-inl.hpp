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

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Vectors have at most 16 lanes, so that the 32 elements of a packed word fill complete vectors.
using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;

/// Prefetches the same position two tiles ahead. A stage reads its operands in bursts, which the
/// hardware prefetcher predicts badly. This keeps memory busy while the other stages compute.
template <class T>
HWY_INLINE void prefetch_ahead(const T* values) {
  // The L1 cache allows so few outstanding misses that a burst of prefetches into it would stall.
  constexpr int into_l2 = 2;
  // The address is computed as an integer, since it may lie past the end of the tensor.
  const auto address = reinterpret_cast<std::uintptr_t>(values) + 2 * tile_size * sizeof(T);
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, into_l2);
}

/// Packs the masks that `test(lane)` returns for consecutive vectors into one integer, with a bit
/// per element, as CUDA's warp ballot does.
template <class Bits, class D, class Test>
HWY_INLINE Bits ballot(D d, const Test& test) {
  // A load wider than the preceding store would defeat store-to-load forwarding.
  using Stored = hwy::UnsignedFromSize<ceil_div(hn::MaxLanes(D()), 8)>;
  Bits all = 0;
  for (std::size_t lane = 0; lane < 8 * sizeof(Bits); lane += hn::Lanes(d)) {
    std::array<std::uint8_t, 8> bytes{};
    hn::StoreMaskBits(d, test(lane), bytes.data());
    Stored bits = 0;
    std::memcpy(&bits, bytes.data(), sizeof bits);
    all |= Bits{bits} << lane;
  }
  return all;
}

/// Calls `body(tag, i)` on each full vector, and then on each remaining element.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) body(Floats(), i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

/// Returns max |v|, or NaN if any value is NaN. It compares bit patterns, which order as magnitudes
/// do with NaN above infinity, since a floating-point maximum would drop NaN.
HWY_INLINE float largest_magnitude_in(std::span<const float> values) {
  constexpr std::int32_t all_but_sign = 0x7FFFFFFF;
  const Floats d;
  const Integers di;
  auto lanes = hn::Zero(di);
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto bits = hn::BitCast(di, hn::LoadU(d, &values[i]));
    lanes = hn::Max(lanes, hn::And(bits, hn::Set(di, all_but_sign)));
  }
  std::int32_t largest = hn::GetLane(hn::MaxOfLanes(di, lanes));
  for (; i < values.size(); ++i) {
    largest = std::max(largest, std::bit_cast<std::int32_t>(values[i]) & all_but_sign);
  }
  return std::bit_cast<float>(largest);
}

}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
