// Helpers for Highway kernels that work on groups of 32 elements, with one bit for each in a word.
#if defined(GOSSIP_COMPRESSORS_GROUPS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GOSSIP_COMPRESSORS_GROUPS_INL_HPP
#undef GOSSIP_COMPRESSORS_GROUPS_INL_HPP
#else
#define GOSSIP_COMPRESSORS_GROUPS_INL_HPP
#endif

#include "compressors/formats/words.hpp"
#include "core/simd-inl.hpp"

#include <algorithm>
#include <span>

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {

using formats::Word;
using formats::word_bits;

/// Calls `body(first, values)` on each group of 32. The last is padded with zeros.
template <class Float, class Body>
HWY_INLINE void for_each_group(std::span<Float> values, const Body& body) {
  std::size_t first = 0;
  for (; first + word_bits <= values.size(); first += word_bits) body(first, values.data() + first);
  if (first == values.size()) return;
  const std::span<Float> rest = values.subspan(first);
  std::array<float, word_bits> padded{};
  std::copy(rest.begin(), rest.end(), padded.begin());
  body(first, padded.data());
  if constexpr (!std::is_const_v<Float>) std::copy_n(padded.begin(), rest.size(), rest.begin());
}

/// Returns a vector whose lane i holds `word >> i`.
HWY_INLINE hn::Vec<Words> shifted_by_lane(Word word) {
  return hn::Set(Words(), word) >> hn::Iota(Words(), 0);
}

/// Negates the values whose sign bits are set. `values` holds a group's elements from `lane` on.
HWY_INLINE hn::Vec<Floats> with_signs(hn::Vec<Floats> values, hn::Vec<Words> shifted_signs,
                                      std::size_t lane) {
  const Floats d;
  const auto on_top = hn::ShiftLeftSame(shifted_signs, static_cast<int>(word_bits - 1 - lane));
  return hn::Xor(values, hn::And(hn::BitCast(d, on_top), hn::SignBit(d)));
}

/// Adds `with_signs` of the values to the group.
HWY_INLINE void add_with_signs(hn::Vec<Floats> values, hn::Vec<Words> shifted_signs,
                               std::size_t lane, float* group) {
  const Floats d;
  hn::StoreU(hn::Add(hn::LoadU(d, group + lane), with_signs(values, shifted_signs, lane)), d,
             group + lane);
}

}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
