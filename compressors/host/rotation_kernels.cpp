#include "compressors/host/rotation_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/rotation_kernels.cpp"
#include <hwy/foreach_target.h>

#include "compressors/host/groups-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE hn::Vec<Words> random_signs(const Random& random, std::size_t position) {
  return shifted_by_lane(
      formats::RotatedSignScheme::random_signs(random, static_cast<Word>(position)));
}

void apply_random_signs(std::span<const float> values, Random random, Word first, float* result) {
  const Floats d;
  for_each_group(values, [&](std::size_t i, const float* group) HWY_ATTR {
    const auto signs = random_signs(random, first + i);
    for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
      hn::StoreU(with_signs(hn::LoadU(d, group + lane), signs, lane), d, result + i + lane);
    }
  });
}

/// Exchanges the lanes whose numbers differ by `Stride`. The special cases are the fastest.
template <Word Stride, class Tag>
HWY_INLINE hn::Vec<Tag> partners(Tag d, hn::Vec<Tag> values) {
  if constexpr (Stride == 1) {
    return hn::Reverse2(d, values);
  } else if constexpr (Stride == 2) {
    const hn::Repartition<std::uint64_t, Tag> pairs;
    return hn::BitCast(d, hn::Reverse2(pairs, hn::BitCast(pairs, values)));
  } else if constexpr (Stride == 4) {
    return hn::SwapAdjacentBlocks(values);
  } else {
    const hn::RebindToUnsigned<Tag> du;
    return hn::TableLookupLanes(
        values, hn::IndicesFromVec(d, hn::Xor(hn::Iota(du, 0), hn::Set(du, Stride))));
  }
}

/// Runs the butterflies whose two elements are in one vector, from the stride 2^Level on.
template <int Level = 0, class Tag>
HWY_INLINE hn::Vec<Tag> butterflies_within(Tag d, hn::Vec<Tag> values) {
  constexpr Word stride = 1U << Level;
  if constexpr (stride < hn::MaxLanes(Tag())) {
    if (stride >= hn::Lanes(d)) return values;
    const auto is_upper =
        hn::ShiftLeft<word_bits - 1 - Level>(hn::Iota(hn::RebindToUnsigned<Tag>(), 0));
    // A product with ±1 is exact, so it does not matter whether it is fused with the sum.
    const auto signs = hn::CopySign(hn::Set(d, 1), hn::BitCast(d, is_upper));
    return butterflies_within<Level + 1>(d, hn::MulAdd(values, signs, partners<stride>(d, values)));
  } else {
    return values;
  }
}

/// Runs the butterflies from `stride` up to `next`, which is at most two strides on. It stores
/// `scaled(d, v)`, and gets its input from `load(i)`.
template <class Tag>
HWY_INLINE void butterflies_across(Tag d, std::span<float> result, std::size_t stride,
                                   std::size_t next, auto scaled, auto load) {
  const auto for_each_butterfly = [=](auto body) HWY_ATTR {
    for (std::size_t first = 0; first < result.size(); first += next) {
      for (std::size_t i = first; i < first + stride; i += hn::Lanes(d)) body(i);
    }
  };
  const auto store_pair = [=](std::size_t i, std::size_t distance, auto a, auto b) HWY_ATTR {
    hn::StoreU(scaled(d, hn::Add(a, b)), d, &result[i]);
    hn::StoreU(scaled(d, hn::Sub(a, b)), d, &result[i + distance]);
  };
  if (next == 4 * stride) {
    for_each_butterfly([=](std::size_t i) HWY_ATTR {
      const auto a = load(i);
      const auto b = load(i + stride);
      const auto c = load(i + 2 * stride);
      const auto e = load(i + 3 * stride);
      store_pair(i, 2 * stride, hn::Add(a, b), hn::Add(c, e));
      store_pair(i + stride, 2 * stride, hn::Sub(a, b), hn::Sub(c, e));
    });
  } else if (next == 2 * stride) {
    for_each_butterfly([=](std::size_t i)
                           HWY_ATTR { store_pair(i, stride, load(i), load(i + stride)); });
  } else {
    for_each_butterfly([=](std::size_t i)
                           HWY_ATTR { hn::StoreU(scaled(d, load(i)), d, &result[i]); });
  }
}

/// Completes a transform and multiplies it by `factor`. `load(i)` returns values that have had the
/// strides below `stride`.
template <class Tag>
HWY_INLINE void transform_from(Tag d, std::span<float> result, std::size_t stride, float factor,
                               auto load) {
  const auto advance = [&](auto source) HWY_ATTR {
    const std::size_t next = std::min(4 * stride, result.size());
    with_factor(next == result.size() ? factor : 1, [&](auto scaled) HWY_ATTR {
      butterflies_across(d, result, stride, next, scaled, source);
    });
    stride = next;
  };
  advance(load);
  while (stride < result.size())
    advance([=](std::size_t i) HWY_ATTR { return hn::LoadU(d, &result[i]); });
}

void hadamard_transform(std::span<float> values, float factor) {
  const auto transform = [&](auto d) HWY_ATTR {
    transform_from(d, values, hn::Lanes(d), 1, [=](std::size_t i) HWY_ATTR {
      return butterflies_within(d, hn::Mul(hn::Set(d, factor), hn::LoadU(d, &values[i])));
    });
  };
  if (values.size() >= hn::Lanes(Floats())) return transform(Floats());
  transform(hn::CappedTag<float, 1>());
}

/// It has the transform of the eight signs in each possible byte.
alignas(64) constexpr auto transforms_of_bytes = [] {
  std::array<std::array<float, 8>, 256> table{};
  for (Word byte = 0; byte < table.size(); ++byte) {
    for (Word row = 0; row < 8; ++row) {
      for (Word column = 0; column < 8; ++column) {
        table[byte][row] +=
            ((byte >> column) + std::popcount(row & column)) % 2 == 0 ? 1.0F : -1.0F;
      }
    }
  }
  return table;
}();

/// Loads the signs from element `i` on, after the butterflies within a byte or within the vector.
HWY_INLINE hn::Vec<Floats> load_transformed(const std::uint8_t* signs, std::size_t i) {
  const Floats d;
#if HWY_MAX_BYTES >= 64
  if (hn::Lanes(d) == 16) {
    const auto lower = hn::Load(hn::Half<Floats>(), transforms_of_bytes[signs[i / 8]].data());
    const auto upper = hn::Load(hn::Half<Floats>(), transforms_of_bytes[signs[i / 8 + 1]].data());
    return hn::Combine(d, hn::Sub(lower, upper), hn::Add(lower, upper));
  }
#endif
  return hn::LoadU(d, &transforms_of_bytes[signs[i / 8]][i % 8]);
}

void transform_signs(const std::uint8_t* signs, float factor, std::span<float> result) {
  const Floats d;
  if (const std::size_t stride = std::max<std::size_t>(8, hn::Lanes(d)); result.size() >= stride) {
    transform_from(d, result, stride, factor,
                   [=](std::size_t i) HWY_ATTR { return load_transformed(signs, i); });
  } else {
    const hn::CappedTag<float, 1> one;
    transform_from(one, result, 1, factor, [=](std::size_t i) HWY_ATTR {
      return hn::Set(one, (signs[0] >> i & 1) != 0 ? -1.0F : 1.0F);
    });
  }
  if (std::abs(factor) * static_cast<float>(result.size()) <= FLT_MAX) return;
  for (float& value : result) value = formats::RotatedSignScheme::saturated(value);
}

void add_with_random_signs(const float* values, Random random, Word first, float scale,
                           std::span<float> target) {
  const Floats d;
  with_factor(scale, [=](auto scaled) HWY_ATTR {
    for_each_group(target, [=](std::size_t i, float* group) HWY_ATTR {
      const auto signs = random_signs(random, first + i);
      for (std::size_t lane = 0; lane < word_bits; lane += hn::Lanes(d)) {
        add_with_signs(scaled(d, hn::LoadU(d, values + i + lane)), signs, lane, group);
      }
    });
  });
}

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

using formats::Word;

HWY_EXPORT(apply_random_signs);
HWY_EXPORT(transform_signs);
HWY_EXPORT(hadamard_transform);
HWY_EXPORT(add_with_random_signs);

void apply_random_signs(std::span<const float> values, Random random, Word first, float* result) {
  HWY_DYNAMIC_DISPATCH(apply_random_signs)(values, random, first, result);
}

void hadamard_transform(std::span<float> values, float factor) {
  HWY_DYNAMIC_DISPATCH(hadamard_transform)(values, factor);
}

void transform_signs(const std::uint8_t* signs, float factor, std::span<float> result) {
  HWY_DYNAMIC_DISPATCH(transform_signs)(signs, factor, result);
}

void add_with_random_signs(const float* values, Random random, Word first, float scale,
                           std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(add_with_random_signs)(values, random, first, scale, target);
}

}  // namespace gossip::simd
#endif
