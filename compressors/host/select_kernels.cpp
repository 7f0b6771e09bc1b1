#include "compressors/host/select_kernels.hpp"

#include "compressors/formats/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compressors/host/select_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

template <class D>
HWY_INLINE auto is_above(D d, const float* values, std::int32_t floor) {
  return hn::Gt(magnitude_keys(d, values), hn::Set(hn::RebindToSigned<D>(), floor));
}

std::size_t find_above(std::span<const float> values, std::int32_t floor, std::uint32_t first,
                       std::uint32_t* indices) {
  constexpr std::size_t run = 64;
  std::size_t found = 0;
  std::size_t i = 0;
  for (; i + run <= values.size(); i += run) {
    auto bits = ballot<std::uint64_t>(hn::RebindToSigned<Floats>(), [&](std::size_t lane) HWY_ATTR {
      return is_above(Floats(), &values[i + lane], floor);
    });
    const std::size_t end = found + hwy::PopCount(bits);
    // Indices are written in fixed batches, since a branch per index would often be mispredicted.
    do {
      for (std::size_t k = 0; k < find_padding; ++k, bits &= bits - 1) {
        const std::uint64_t never_zero = bits | std::uint64_t{1} << (run - 1);
        indices[found++] =
            static_cast<std::uint32_t>(first + i + hwy::Num0BitsBelowLS1Bit_Nonzero64(never_zero));
      }
    } while (found < end);
    found = end;
  }
  const hn::CappedTag<float, 1> one;
  for (; i < values.size(); ++i) {
    indices[found] = static_cast<std::uint32_t>(first + i);
    found += hn::CountTrue(hn::RebindToSigned<decltype(one)>(), is_above(one, &values[i], floor));
  }
  return found;
}

std::size_t count_above(std::span<const float> values, std::int32_t floor) {
  const Integers di;
  auto counts = hn::Zero(di);
  std::size_t i = 0;
  for (; i + hn::Lanes(di) <= values.size(); i += hn::Lanes(di)) {
    counts = hn::Sub(counts, hn::VecFromMask(di, is_above(Floats(), &values[i], floor)));
  }
  auto count = static_cast<std::size_t>(hn::GetLane(hn::SumOfLanes(di, counts)));
  for (; i < values.size(); ++i) count += formats::magnitude_key(values[i]) > floor ? 1 : 0;
  return count;
}

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

HWY_EXPORT(find_above);
HWY_EXPORT(count_above);

std::size_t find_above(std::span<const float> values, std::int32_t floor, std::uint32_t first,
                       std::uint32_t* indices) {
  return HWY_DYNAMIC_DISPATCH(find_above)(values, floor, first, indices);
}

std::size_t count_above(std::span<const float> values, std::int32_t floor) {
  return HWY_DYNAMIC_DISPATCH(count_above)(values, floor);
}

}  // namespace gossip::simd
#endif
