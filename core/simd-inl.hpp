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

/// At most 16 lanes, so that the 32 elements of a packed word are whole vectors.
using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;

/// Asks for the same place in a coming tile. A stage touches its operands in bursts, which the
/// hardware's prefetcher follows badly; this keeps memory busy while the other stages compute.
HWY_INLINE void prefetch_ahead(const float* values) {
  // The first-level cache can await so few lines that a burst into it would stall.
  constexpr int into_second_level = 2;
  // As an integer, since the address may lie past the end of the tensor. That is harmless.
  const auto address = reinterpret_cast<std::uintptr_t>(values) + 2 * tile_size * sizeof(float);
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, into_second_level);
}

/// The `Bits` whose bits are the masks that `test(lane)` gives for a run of vectors.
template <class Bits, class D, class Test>
HWY_INLINE Bits ballot(D d, const Test& test) {
  // No wider than what is stored, or the load would wait for the store to reach the cache.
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

/// Calls `body(tag, i)` on whole vectors, and then on each element that is left.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) body(Floats(), i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

// Magnitudes order as their bits do, with NaN above infinity. A maximum of floats would drop NaN.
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
