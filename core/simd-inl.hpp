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
  // Several vectors per iteration keep the loop's own instructions from limiting a short body.
  constexpr std::size_t unrolled = 32;
  for (; i + unrolled <= count; i += unrolled) {
    for (std::size_t lane = 0; lane < unrolled; lane += lanes) body(Floats(), i + lane);
  }
  for (; i + lanes <= count; i += lanes) body(Floats(), i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

/// Returns a function `(d, v)` that multiplies a vector by the factor.
HWY_INLINE auto times(float factor) {
  return [factor](auto d, auto v) HWY_ATTR { return hn::Mul(hn::Set(d, factor), v); };
}

/// Calls `body(times(factor))`, but leaves the multiplication out if the factor is 1, as most are.
template <class Body>
HWY_INLINE void with_factor(float factor, const Body& body) {
  if (factor == 1) return body([](auto /*d*/, auto v) HWY_ATTR { return v; });
  body(times(factor));
}

/// Rounds values from 0 to 2^16 down, and leaves those integers in the low 16 bits of the lanes. It
/// is faster than `ConvertTo`, which also handles overflow.
HWY_INLINE hn::Vec<Words> floor_in_low_bits(hn::Vec<Floats> values) {
  return hn::BitCast(Words(), hn::Add(hn::Floor(values), hn::Set(Floats(), 0x1p23F)));
}

/// Stores the lowest byte of each lane.
HWY_INLINE void store_low_bytes(hn::Vec<Words> values, std::uint8_t* bytes) {
  const hn::Rebind<std::uint8_t, Words> narrow;
#if HWY_TARGET == HWY_AVX3_DL  // Its `TruncateTo` takes the wrong bytes in Highway 1.0.3.
  hn::StoreU(hn::U8FromU32(hn::And(values, hn::Set(Words(), 0xFF))), narrow, bytes);
#else
  hn::StoreU(hn::TruncateTo(narrow, values), narrow, bytes);
#endif
}

/// Returns the bit patterns of |v|. As integers they order as magnitudes do, with NaN above
/// infinity, whereas a floating-point maximum would drop NaN.
template <class D>
HWY_INLINE auto magnitude_keys(D d, const float* values) {
  return hn::BitCast(hn::RebindToSigned<D>(), hn::Abs(hn::LoadU(d, values)));
}

/// Returns max |v|, or NaN if any value is NaN.
HWY_INLINE float largest_magnitude_in(std::span<const float> values) {
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  auto keys = hn::Zero(Integers());
  const std::size_t vectorised = values.size() / (2 * lanes) * (2 * lanes);
  for (std::size_t i = 0; i < vectorised; i += 2 * lanes) {
    keys = hn::Max(keys,
                   hn::Max(magnitude_keys(d, &values[i]), magnitude_keys(d, &values[i + lanes])));
  }
  std::int32_t largest = hn::GetLane(hn::MaxOfLanes(Integers(), keys));
  for (std::size_t i = vectorised; i < values.size(); ++i) {
    largest = std::max(largest, hn::GetLane(magnitude_keys(hn::CappedTag<float, 1>(), &values[i])));
  }
  return std::bit_cast<float>(largest);
}

}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
