// Highway's own conversions truncate on some instruction sets, so these kernels use integers.
#include "compressors/host/half_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/half_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

constexpr std::int32_t float_infinity = 0x7F800000;
constexpr std::int32_t exponent_rebias = (127 - 15) << 23;

/// Drops the low bits of a magnitude, rounding to nearest even.
template <int Dropped, class D, class V>
V round_off(D di, V bits) {
  const V odd = hn::And(hn::ShiftRight<Dropped>(bits), hn::Set(di, 1));
  return hn::ShiftRight<Dropped>(
      hn::Add(bits, hn::Add(odd, hn::Set(di, (1 << (Dropped - 1)) - 1))));
}

template <class D, class V>
V fp16_magnitude(D di, V magnitude) {
  constexpr std::int32_t largest = 0x477FE000;     // 65504
  constexpr std::int32_t min_normal = 0x38800000;  // 2^-14
  const hn::RebindToFloat<D> d;
  const V clamped = hn::Min(magnitude, hn::Set(di, largest));
  // Floats near 0.5 are spaced as fp16's subnormals are, so adding 0.5 does the rounding.
  const auto half = hn::Set(d, 0.5F);
  const V subnormal =
      hn::Sub(hn::BitCast(di, hn::Add(hn::BitCast(d, clamped), half)), hn::BitCast(di, half));
  const V normal = round_off<13>(di, hn::Sub(clamped, hn::Set(di, exponent_rebias)));
  return hn::IfThenElse(hn::Lt(clamped, hn::Set(di, min_normal)), subnormal, normal);
}

template <class D, class V>
V widen_fp16(D di, V magnitude) {
  const hn::RebindToFloat<D> d;
  const V shifted = hn::ShiftLeft<13>(magnitude);
  const V subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
  const V finite = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal,
                                  hn::Add(shifted, hn::Set(di, exponent_rebias)));
  return hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x7C00)), finite,
                        hn::Or(shifted, hn::Set(di, float_infinity)));
}

// These three hold a 16-bit value in the low half of a 32-bit lane.

template <class D>
auto load_halves(D /*d*/, const std::uint16_t* halves) {
  return hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<std::uint16_t, D>(), halves));
}

template <class D, class V>
auto narrowed(D /*d*/, DataType format, V values) {
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, values);
  const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFFFFFF));
  const auto number = hn::Min(magnitude, hn::Set(di, float_infinity));
  const auto rounded =
      format == DataType::float16 ? fp16_magnitude(di, number) : round_off<16>(di, number);
  const auto kept = hn::IfThenElse(hn::Eq(number, magnitude), rounded, hn::Set(di, 0x7FFF));
  return hn::Or(hn::And(hn::ShiftRight<16>(bits), hn::Set(di, 0x8000)), kept);
}

template <class D, class V>
auto widened(D d, DataType format, V half) {
  if (format == DataType::bfloat16) return hn::BitCast(d, hn::ShiftLeft<16>(half));
  const hn::RebindToSigned<D> di;
  const auto magnitude = hn::And(half, hn::Set(di, 0x7FFF));
  const auto sign = hn::ShiftLeft<16>(hn::Xor(half, magnitude));
  return hn::BitCast(d, hn::Or(sign, widen_fp16(di, magnitude)));
}

void round_to_half(DataType format, std::span<const float> values, std::uint16_t* halves) {
  for_each_vector(values.size(), [&](auto d, std::size_t i) HWY_ATTR {
    const hn::Rebind<std::uint16_t, decltype(d)> d16;
    const auto half = narrowed(d, format, hn::LoadU(d, values.data() + i));
    hn::StoreU(hn::DemoteTo(d16, half), d16, halves + i);
  });
}

void add_halves(DataType format, const std::uint16_t* halves, float scale,
                std::span<float> target) {
  float* const out = target.data();
  for_each_vector(target.size(), [&](auto d, std::size_t i) HWY_ATTR {
    const auto addend = hn::Mul(hn::Set(d, scale), widened(d, format, load_halves(d, halves + i)));
    hn::StoreU(hn::Add(hn::LoadU(d, out + i), addend), d, out + i);
  });
}

void widen_halves(DataType format, const std::uint16_t* halves, std::span<float> target) {
  float* const out = target.data();
  for_each_vector(target.size(), [&](auto d, std::size_t i) HWY_ATTR {
    hn::StoreU(widened(d, format, load_halves(d, halves + i)), d, out + i);
  });
}

void widen_changed_halves(DataType format, const std::uint16_t* halves, std::span<float> target) {
  float* const out = target.data();
  for_each_vector(target.size(), [&](auto d, std::size_t i) HWY_ATTR {
    const auto half = load_halves(d, halves + i);
    const auto before = hn::LoadU(d, out + i);
    const auto is_same = hn::RebindMask(d, hn::Eq(narrowed(d, format, before), half));
    if (hn::AllTrue(d, is_same)) return;
    hn::StoreU(hn::IfThenElse(is_same, before, widened(d, format, half)), d, out + i);
  });
}

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

HWY_EXPORT(round_to_half);
HWY_EXPORT(add_halves);
HWY_EXPORT(widen_halves);
HWY_EXPORT(widen_changed_halves);

void round_to_half(DataType format, std::span<const float> values, std::uint16_t* halves) {
  HWY_DYNAMIC_DISPATCH(round_to_half)(format, values, halves);
}

void add_halves(DataType format, const std::uint16_t* halves, float scale,
                std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(add_halves)(format, halves, scale, target);
}

void widen_halves(DataType format, const std::uint16_t* halves, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(format, halves, target);
}

void widen_changed_halves(DataType format, const std::uint16_t* halves, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(widen_changed_halves)(format, halves, target);
}

}  // namespace gossip::simd
#endif
