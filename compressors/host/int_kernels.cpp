#include "compressors/host/int_kernels.hpp"

#include "compressors/host/blocks.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/int_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

using compressors::for_each_block;
using formats::IntScheme;
using formats::smallest_block;
using formats::Word;
using formats::word_bits;

/// Collects one code per byte, and packs them by merging neighbouring bytes.
template <Word Bits>
class CodePacker {
 public:
  /// Only the padding after the codes is initialised, since the caller writes the rest.
  // NOLINTNEXTLINE(*-member-init)
  HWY_INLINE explicit CodePacker(std::size_t count) : count_(count) {
    std::fill(bytes() + count, bytes() + padded_count(), 0);
  }

  HWY_INLINE std::uint8_t* bytes() { return reinterpret_cast<std::uint8_t*>(groups_.data()); }

  HWY_INLINE void pack_into(Word* words) {
    if constexpr (Bits < 8) {
      // With padding, the last vector would end beyond this part of the message.
      if (count_ == padded_count()) return merge_into(reinterpret_cast<std::uint8_t*>(words));
      merge_into(bytes());
    }
    std::memcpy(words, bytes(), formats::words_for(count_ * Bits) * sizeof(Word));
  }

 private:
  /// A group holds the codes that share a byte of the message.
  using Group = hwy::UnsignedFromSize<8 / Bits>;
  static constexpr std::size_t widest_vector = 64;

  [[nodiscard]] HWY_INLINE std::size_t padded_count() const {
    return ceil_div(count_, widest_vector) * widest_vector;
  }

  HWY_INLINE void merge_into(std::uint8_t* packed) {
    const hn::CappedTag<Group, widest_vector / sizeof(Group)> d;
    const std::size_t groups = padded_count() / sizeof(Group);
    for (std::size_t i = 0; i < groups; i += hn::Lanes(d)) {
      const auto codes = hn::Load(d, &groups_[i]);
      const auto pairs = hn::Or(codes, hn::ShiftRight<8 - Bits>(codes));
      if constexpr (Bits == 2) {
        store_low_bytes(hn::Or(pairs, hn::ShiftRight<16 - 2 * Bits>(pairs)), packed + i);
      } else {
        const hn::Rebind<std::uint8_t, decltype(d)> narrow;
        hn::StoreU(hn::TruncateTo(narrow, pairs), narrow, packed + i);
      }
    }
  }

  alignas(64) std::array<Group, formats::largest_block / sizeof(Group)> groups_;
  std::size_t count_;
};

/// This is `IntScheme::encode` on vectors. It writes one code per byte.
HWY_INLINE void encode_block(IntScheme scheme, std::span<const float> values, float largest,
                             std::uint8_t* bytes) {
  const Floats d;
  // The instruction sets treat NaN differently, so the scalar loop takes any block that has one.
  const std::size_t vectorised =
      largest <= FLT_MAX ? values.size() / hn::Lanes(d) * hn::Lanes(d) : 0;
  const auto divisor = hn::Set(d, IntScheme::divisor(largest));
  for (std::size_t i = 0; i < vectorised; i += hn::Lanes(d)) {
    const auto normalised = hn::Div(hn::LoadU(d, &values[i]), divisor);
    auto code =
        hn::Add(hn::Mul(normalised, hn::Set(d, scheme.range())), hn::Set(d, scheme.zero() + 0.5F));
    // With more bits, rounding down is enough to keep the largest value in range.
    if (scheme.bits == 2) code = hn::Min(code, hn::Set(d, scheme.largest_code()));
    store_low_bytes(floor_in_low_bits(code), bytes + i);
  }
  for (std::size_t i = vectorised; i < values.size(); ++i)
    bytes[i] = static_cast<std::uint8_t>(scheme.encode(values[i], largest));
}

template <Word Bits>
void encode_codes(std::span<const float> values, auto block, float* largest, Word* codes) {
  // With the scales in a loop of their own, no division waits for its block's maximum.
  for_each_block(values, block, [=](std::size_t index, std::size_t /*first*/, auto part) HWY_ATTR {
    largest[index] = largest_magnitude_in(part);
  });
  CodePacker<Bits> packer(values.size());
  std::uint8_t* const bytes = packer.bytes();
  for_each_block(values, block, [=](std::size_t index, std::size_t first, auto part) HWY_ATTR {
    encode_block({block, Bits}, part, largest[index], bytes + first);
  });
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

/// This is `IntScheme::decode` on vectors. It takes `smallest_block` elements at a time, which
/// share a scale whatever the size of a block.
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
  const auto encode = [&](auto block) HWY_ATTR {
    if (scheme.bits == 2) return encode_codes<2>(values, block, largest, codes);
    if (scheme.bits == 4) return encode_codes<4>(values, block, largest, codes);
    encode_codes<8>(values, block, largest, codes);
  };
  if (scheme.block != IntScheme::default_block) return encode(scheme.block);
  // As a constant, the size lets the compiler unroll the short loops over a block.
  encode(std::integral_constant<Word, IntScheme::default_block>());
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
