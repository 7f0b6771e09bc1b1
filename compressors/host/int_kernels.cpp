#include "compressors/host/int_kernels.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/int_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

using formats::IntScheme;
using formats::smallest_block;
using formats::Word;
using formats::word_bits;

/// Collects one code per byte, and packs them by merging neighbouring bytes: once for codes of 4
/// bits, and twice for codes of 2.
template <Word Bits>
class CodePacker {
 public:
  /// Only the padding after the codes is initialised, since the caller writes the rest.
  // NOLINTNEXTLINE(*-member-init)
  HWY_INLINE explicit CodePacker(std::size_t count) : count_(count) {
    std::fill(bytes() + count, bytes() + padded_count(), 0);
  }

  HWY_INLINE std::uint8_t* bytes() { return reinterpret_cast<std::uint8_t*>(pairs_.data()); }

  HWY_INLINE void pack_into(Word* words) {
    if constexpr (Bits == 2) merge<2>(padded_count() / 2);
    if constexpr (Bits <= 4) merge<4>(padded_count() * Bits / 8);
    std::memcpy(words, bytes(), formats::words_for(count_ * Bits) * sizeof(Word));
  }

 private:
  static constexpr std::size_t max_lanes = 32;

  /// Even after two merges, this many codes fill complete vectors.
  [[nodiscard]] HWY_INLINE std::size_t padded_count() const {
    return ceil_div(count_, 4 * max_lanes) * 4 * max_lanes;
  }

  template <int Width>
  HWY_INLINE void merge(std::size_t pairs) {
    const hn::CappedTag<std::uint16_t, max_lanes> d;
    const hn::Rebind<std::uint8_t, decltype(d)> narrow;
    for (std::size_t i = 0; i < pairs; i += hn::Lanes(d)) {
      const auto pair = hn::Load(d, &pairs_[i]);
      hn::StoreU(hn::TruncateTo(narrow, hn::Or(pair, hn::ShiftRight<8 - Width>(pair))), narrow,
                 bytes() + i);
    }
  }

  alignas(64) std::array<std::uint16_t, formats::largest_block / 2> pairs_;
  std::size_t count_;
};

// These two are `IntScheme::encode` and `IntScheme::decode` on vectors. They take `smallest_block`
// elements at a time, which share a scale whatever the size of a block.

template <Word Bits>
void encode_codes(std::span<const float> values, Word block, float* largest, Word* codes) {
  const IntScheme scheme{block, Bits};
  const int block_bits = std::countr_zero(block);
  // With the scales in a loop of their own, no division waits for its block's maximum.
  bool is_finite = true;
  for (std::size_t first = 0; first < values.size(); first += block) {
    const float magnitude = largest_magnitude_in(
        values.subspan(first, std::min<std::size_t>(block, values.size() - first)));
    largest[first >> block_bits] = magnitude;
    is_finite &= magnitude <= FLT_MAX;
  }

  const Floats d;
  CodePacker<Bits> packer(values.size());
  // The instruction sets treat NaN differently, so the scalar loop takes any tile that has one.
  const std::size_t vectorised = is_finite ? values.size() / smallest_block * smallest_block : 0;
  std::size_t first = 0;
  while (first < vectorised) {
    const auto divisor = hn::Set(d, IntScheme::divisor(largest[first >> block_bits]));
    const std::size_t end = std::min(first + block, vectorised);
    for (; first < end; first += smallest_block) {
      for (std::size_t lane = 0; lane < smallest_block; lane += hn::Lanes(d)) {
        const auto normalised = hn::Div(hn::LoadU(d, &values[first + lane]), divisor);
        auto code = hn::Add(hn::Mul(normalised, hn::Set(d, scheme.range())),
                            hn::Set(d, scheme.zero() + 0.5F));
        // With more bits, rounding down is enough to keep the largest value in range.
        if constexpr (Bits == 2) code = hn::Min(code, hn::Set(d, scheme.largest_code()));
        store_low_bytes(floor_in_low_bits(code), packer.bytes() + first + lane);
      }
    }
  }
  for (; first < values.size(); ++first) {
    packer.bytes()[first] =
        static_cast<std::uint8_t>(scheme.encode(values[first], largest[first >> block_bits]));
  }
  packer.pack_into(codes);
}

/// Returns the codes from element `i` on. `i` must be a multiple of the number of lanes.
template <Word Bits, class D>
HWY_INLINE auto load_codes(D /*d*/, const Word* codes, std::size_t i) {
  const hn::RebindToUnsigned<D> du;
  if constexpr (Bits == 8) {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(codes);
    return hn::PromoteTo(du, hn::LoadU(hn::Rebind<std::uint8_t, D>(), bytes + i));
  } else {
    constexpr Word per_word = word_bits / Bits;
    const Word* const first = codes + i / per_word;
    auto words = hn::Set(du, first[0]);
    if (hn::Lanes(du) > per_word)
      words = hn::IfThenElse(hn::FirstN(du, per_word), words, hn::Set(du, first[1]));
    const auto places = hn::And(hn::Iota(du, static_cast<Word>(i)), hn::Set(du, per_word - 1));
    return hn::And(words >> hn::Mul(places, hn::Set(du, Bits)), hn::Set(du, (1U << Bits) - 1));
  }
}

template <Word Bits>
void add_codes(const float* largest, const Word* codes, Word block, auto scaled,
               std::span<float> target) {
  const IntScheme scheme{block, Bits};
  const int block_bits = std::countr_zero(block);
  const auto add = [&](auto d, std::size_t first, std::size_t i, auto magnitude) HWY_ATTR {
    const auto words = load_codes<Bits>(
        d, codes + first / smallest_block * (smallest_block * Bits / word_bits), i);
    const auto code = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), words));
    const auto normalised =
        hn::Mul(hn::Sub(code, hn::Set(d, scheme.zero())), hn::Set(d, 1 / scheme.range()));
    const auto added = scaled(d, hn::Mul(normalised, magnitude));
    hn::StoreU(hn::Add(hn::LoadU(d, &target[first + i]), added), d, &target[first + i]);
  };
  const Floats d;
  std::size_t first = 0;
  for (; first + smallest_block <= target.size(); first += smallest_block) {
    const auto magnitude = hn::Set(d, largest[first >> block_bits]);
    for (std::size_t i = 0; i < smallest_block; i += hn::Lanes(d)) add(d, first, i, magnitude);
  }
  const hn::CappedTag<float, 1> one;
  for (std::size_t i = 0; first + i < target.size(); ++i) {
    add(one, first, i, hn::Set(one, largest[first >> block_bits]));
  }
}

void encode_ints(std::span<const float> values, IntScheme scheme, float* largest, Word* codes) {
  if (scheme.bits == 2) return encode_codes<2>(values, scheme.block, largest, codes);
  if (scheme.bits == 4) return encode_codes<4>(values, scheme.block, largest, codes);
  encode_codes<8>(values, scheme.block, largest, codes);
}

void add_ints(const float* largest, const Word* codes, IntScheme scheme, float scale,
              std::span<float> target) {
  with_factor(scale, [&](auto scaled) HWY_ATTR {
    if (scheme.bits == 2) return add_codes<2>(largest, codes, scheme.block, scaled, target);
    if (scheme.bits == 4) return add_codes<4>(largest, codes, scheme.block, scaled, target);
    add_codes<8>(largest, codes, scheme.block, scaled, target);
  });
}

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

HWY_EXPORT(encode_ints);
HWY_EXPORT(add_ints);

void encode_ints(std::span<const float> values, formats::IntScheme scheme, float* largest,
                 formats::Word* codes) {
  HWY_DYNAMIC_DISPATCH(encode_ints)(values, scheme, largest, codes);
}

void add_ints(const float* largest, const formats::Word* codes, formats::IntScheme scheme,
              float scale, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(add_ints)(largest, codes, scheme, scale, target);
}

}  // namespace gossip::simd
#endif
