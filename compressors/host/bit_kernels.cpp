#include "compressors/host/bit_kernels.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/bit_kernels.cpp"
#include <hwy/foreach_target.h>

#include "compressors/host/groups-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

using compressors::TileScales;
using formats::Dither;

HWY_INLINE Word negatives(const float* group) {
  const Floats d;
  return ballot<Word>(d, [&](std::size_t lane)
                             HWY_ATTR { return hn::Lt(hn::LoadU(d, group + lane), hn::Zero(d)); });
}

/// This is `Dither::at` on a group, but without its final factor of 2^-24.
class GroupDither {
 public:
  HWY_INLINE GroupDither(const Dither& dither, Word first)
      : dither_(dither),
        shared_(((first ^ dither.outer_key) & ~lane_bits) * Dither::first_factor) {}

  HWY_INLINE hn::Vec<Floats> at(std::size_t lane) const {
    const Words du;
    // The hash's first product splits into one for the group, and one that every group repeats.
    const auto low =
        hn::Xor(hn::Iota(du, static_cast<Word>(lane)), hn::Set(du, dither_.outer_key & lane_bits));
    auto x = hn::Add(hn::Mul(low, hn::Set(du, Dither::first_factor)), hn::Set(du, shared_));
    x = hn::Add(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(du, dither_.inner_key));
    x = hn::Mul(x, hn::Set(du, Dither::second_factor));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(du, Dither::third_factor));
    return hn::ConvertTo(Floats(), hn::BitCast(Integers(), hn::ShiftRight<8>(x)));
  }

 private:
  static constexpr Word lane_bits = word_bits - 1;

  Dither dither_;
  Word shared_;
};

void pack_signs(std::span<const float> values, Word* words) {
  for_each_group(values, [&](std::size_t first, const float* group)
                             HWY_ATTR { words[first / word_bits] = negatives(group); });
}

void add_signs(const Word* words, const TileScales& units, float scale, std::span<float> target) {
  const Floats d;
  with_factor(scale, [=, all = units.groups()](auto scaled) HWY_ATTR {
    for_each_group(target, [=](std::size_t first, float* group) HWY_ATTR {
      const auto signs = shifted_by_lane(words[first / word_bits]);
      for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
        add_with_signs(scaled(d, hn::Load(d, all[first] + lane)), signs, lane, group);
      }
    });
  });
}

void pack_levels(std::span<const float> values, const TileScales& factors, Dither dither,
                 Word first_position, Word planes, Word* words) {
  const Floats d;
  const auto top = hn::Set(d, static_cast<float>((1 << (planes - 1)) - 1));

  // The levels are stored as bytes, so that one bit test extracts a plane of an entire group.
  // NOLINTNEXTLINE(*-member-init): filled next
  alignas(64) std::array<std::array<std::uint8_t, tile_size>, 2> bytes;
  for_each_group(values, [&, all = factors.groups()](std::size_t first,
                                                     const float* group) HWY_ATTR {
    const float* const factor = all[first];
    const GroupDither noise(dither, first_position + static_cast<Word>(first));
    words[first / word_bits * planes] = negatives(group);
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      const auto exact = hn::Mul(hn::Abs(hn::LoadU(d, group + lane)), hn::Load(d, factor + lane));
      // A product with a power of two is exact, so fusing it changes no bit.
      const auto dithered = hn::MulAdd(noise.at(lane), hn::Set(d, 0x1p-24F), exact);
      // Min is unusable here, since its result for NaN depends on the instruction set.
      const auto level = floor_in_low_bits(hn::IfThenElse(hn::Lt(dithered, top), dithered, top));
      store_low_bytes(level, &bytes[0][first + lane]);
      if (planes > 9) {
        store_low_bytes(hn::ShiftRight<8>(level), &bytes[1][first + lane]);
      }
    }
  });

  const hn::CappedTag<std::uint8_t, word_bits> wide;
  for (Word bit = 0; bit + 1 < planes; ++bit) {
    const auto wanted = hn::Set(wide, static_cast<std::uint8_t>(1 << bit % 8));
    for (std::size_t first = 0; first < values.size(); first += word_bits) {
      words[first / word_bits * planes + 1 + bit] =
          ballot<Word>(wide, [&](std::size_t lane) HWY_ATTR {
            return hn::TestBit(hn::Load(wide, &bytes[bit / 8][first + lane]), wanted);
          });
    }
  }
}

/// With `AllAtOnce`, a lane collects its level for each vector of the group, in fields as wide as a
/// vector has lanes. That reads each plane once, but the levels must fit those fields.
template <bool AllAtOnce>
void add_levels_by(const Word* words, Word planes, TileScales::Groups units, auto scaled,
                   std::span<float> target) {
  const Floats d;
  const Words du;
  const Word field = AllAtOnce ? (Word{1} << hn::Lanes(d)) - 1 : ~Word{0};
  const auto lowest_bits = hn::Set(du, ~Word{0} / field);
  for_each_group(target, [=](std::size_t first, float* group) HWY_ATTR {
    const Word* const in = words + first / word_bits * planes;
    const float* const unit = units[first];
    const auto signs = shifted_by_lane(in[0]);
    auto levels = hn::Zero(du);
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      if (AllAtOnce && lane > 0) {
        levels = hn::ShiftRightSame(levels, static_cast<int>(hn::Lanes(d)));
      } else {
        levels = hn::Zero(du);
        for (Word plane = planes - 1; plane > 0; --plane) {
          levels = hn::Or(hn::Add(levels, levels),
                          hn::And(shifted_by_lane(in[plane] >> lane), lowest_bits));
        }
      }
      const auto level = hn::BitCast(Integers(), hn::And(levels, hn::Set(du, field)));
      add_with_signs(scaled(d, hn::Mul(hn::ConvertTo(d, level), hn::Load(d, unit + lane))), signs,
                     lane, group);
    }
  });
}

void add_levels(const Word* words, Word planes, const TileScales& units, float scale,
                std::span<float> target) {
  if (planes - 1 > hn::Lanes(Floats())) {
    return add_levels_by<false>(words, planes, units.groups(), times(scale), target);
  }
  with_factor(scale, [&](auto scaled) HWY_ATTR {
    add_levels_by<true>(words, planes, units.groups(), scaled, target);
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
