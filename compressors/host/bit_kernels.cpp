#include "compressors/host/bit_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/bit_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

using compressors::TileScales;
using formats::Dither;
using formats::Word;
using formats::word_bits;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;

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

/// The word whose bits are the masks that `test(lane)` gives for a group's vectors.
template <class D, class Test>
HWY_INLINE Word ballot(D d, const Test& test) {
  Word word = 0;
  for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
    std::array<std::uint8_t, 8> bytes{};
    hn::StoreMaskBits(d, test(lane), bytes.data());
    std::uint16_t bits = 0;
    std::memcpy(&bits, bytes.data(), sizeof bits);
    word |= Word{bits} << lane;
  }
  return word;
}

HWY_INLINE Word negatives(const float* group) {
  const Floats d;
  return ballot(d, [&](std::size_t lane)
                       HWY_ATTR { return hn::Lt(hn::LoadU(d, group + lane), hn::Zero(d)); });
}

constexpr std::array<Word, word_bits> single_bits = [] {
  std::array<Word, word_bits> bits{};
  for (Word i = 0; i < word_bits; ++i) bits[i] = Word{1} << i;
  return bits;
}();

/// `value` in the lanes whose bit of `word` is set, and 0 in the others.
HWY_INLINE hn::Vec<Words> where_set(Word word, std::size_t lane, Word value) {
  const Words du;
  return hn::IfThenElseZero(hn::TestBit(hn::Set(du, word), hn::LoadU(du, &single_bits[lane])),
                            hn::Set(du, value));
}

HWY_INLINE void add_with_signs(hn::Vec<Floats> magnitudes, Word signs, std::size_t lane,
                               float scale, float* group) {
  const Floats d;
  const auto values = hn::Xor(magnitudes, hn::BitCast(d, where_set(signs, lane, 0x80000000U)));
  hn::StoreU(hn::Add(hn::LoadU(d, group + lane), hn::Mul(hn::Set(d, scale), values)), d,
             group + lane);
}

HWY_INLINE hn::Vec<Floats> dither_at(const Dither& dither, hn::Vec<Words> positions) {
  const Words du;
  auto x = hn::Xor(positions, hn::Set(du, dither.outer_key));
  x = hn::Mul(x, hn::Set(du, Dither::first_factor));
  x = hn::Add(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(du, dither.inner_key));
  x = hn::Mul(x, hn::Set(du, Dither::second_factor));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(du, Dither::third_factor));
  return hn::Mul(hn::ConvertTo(Floats(), hn::BitCast(Integers(), hn::ShiftRight<8>(x))),
                 hn::Set(Floats(), 0x1p-24F));
}

void pack_signs(std::span<const float> values, Word* words) {
  for_each_group(values, [&](std::size_t first, const float* group)
                             HWY_ATTR { words[first / word_bits] = negatives(group); });
}

void add_signs(const Word* words, const TileScales& units, float scale, std::span<float> target) {
  const Floats d;
  for_each_group(target, [&](std::size_t first, float* group) HWY_ATTR {
    const Word signs = words[first / word_bits];
    const float* const unit = units.group(first);
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      add_with_signs(hn::Load(d, unit + lane), signs, lane, scale, group);
    }
  });
}

void pack_levels(std::span<const float> values, const TileScales& factors, Dither dither,
                 Word first_position, Word planes, Word* words) {
  const Floats d;
  const Words du;
  const Integers di;
  const auto top = hn::Set(d, static_cast<float>((1 << (planes - 1)) - 1));
  const auto lanes = hn::Iota(du, 0);
  for_each_group(values, [&](std::size_t first, const float* group) HWY_ATTR {
    HWY_ALIGN std::array<std::int32_t, word_bits> levels;  // NOLINT(*-member-init): filled next
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      const auto position = static_cast<Word>(first_position + first + lane);
      const auto exact =
          hn::Mul(hn::Abs(hn::LoadU(d, group + lane)), hn::Load(d, factors.group(first) + lane));
      const auto level = hn::Add(exact, dither_at(dither, hn::Add(lanes, hn::Set(du, position))));
      // Not Min, whose answer for NaN depends on the instruction set.
      hn::Store(hn::ConvertTo(di, hn::IfThenElse(hn::Lt(level, top), level, top)), di,
                &levels[lane]);
    }
    Word* const out = words + first / word_bits * planes;
    out[0] = negatives(group);
    for (Word plane = 1; plane < planes; ++plane) {
      const auto bit = hn::Set(di, 1 << (plane - 1));
      out[plane] = ballot(di, [&](std::size_t lane) HWY_ATTR {
        return hn::TestBit(hn::Load(di, &levels[lane]), bit);
      });
    }
  });
}

void add_levels(const Word* words, Word planes, const TileScales& units, float scale,
                std::span<float> target) {
  const Floats d;
  for_each_group(target, [&](std::size_t first, float* group) HWY_ATTR {
    const Word* const in = words + first / word_bits * planes;
    const float* const unit = units.group(first);
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      auto level = hn::Zero(Words());
      for (Word plane = planes - 1; plane > 0; --plane) {
        level = hn::Or(hn::Add(level, level), where_set(in[plane], lane, 1));
      }
      const auto magnitudes =
          hn::Mul(hn::ConvertTo(d, hn::BitCast(Integers(), level)), hn::Load(d, unit + lane));
      add_with_signs(magnitudes, in[0], lane, scale, group);
    }
  });
}

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

using compressors::TileScales;
using formats::Word;

HWY_EXPORT(pack_signs);
HWY_EXPORT(add_signs);
HWY_EXPORT(pack_levels);
HWY_EXPORT(add_levels);

void pack_signs(std::span<const float> values, Word* words) {
  HWY_DYNAMIC_DISPATCH(pack_signs)(values, words);
}

void add_signs(const Word* words, const TileScales& units, float scale, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(add_signs)(words, units, scale, target);
}

void pack_levels(std::span<const float> values, const TileScales& factors, formats::Dither dither,
                 Word first, Word planes, Word* words) {
  HWY_DYNAMIC_DISPATCH(pack_levels)(values, factors, dither, first, planes, words);
}

void add_levels(const Word* words, Word planes, const TileScales& units, float scale,
                std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(add_levels)(words, planes, units, scale, target);
}

}  // namespace gossip::simd
#endif
