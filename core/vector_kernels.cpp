#include "core/vector_kernels.hpp"

#include "core/prefetch.hpp"

#include <gossip/error.hpp>

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/vector_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

template <std::size_t Count>
void combine_terms(std::span<const Scaled> given, std::span<float> target) {
  // Stores to the target cannot alias a local copy, so the copy stays in registers.
  std::array<Scaled, Count> terms{};
  std::copy_n(given.begin(), Count, terms.begin());
  float* const out = target.data();
  for_each_vector(target.size(), [&](auto d, std::size_t i) HWY_ATTR {
    auto sum = hn::Mul(hn::Set(d, terms[0].scale), hn::LoadU(d, terms[0].values + i));
    for (std::size_t t = 1; t < Count; ++t) {
      sum = hn::Add(sum, hn::Mul(hn::Set(d, terms[t].scale), hn::LoadU(d, terms[t].values + i)));
    }
    hn::StoreU(sum, d, out + i);
  });
}

/// Computes target = first + scale * second for a scale of ±1, where fusing changes no bit.
void add_or_subtract(const float* first, Scaled second, std::span<float> target) {
  for_each_vector(target.size(), [=](auto d, std::size_t i) HWY_ATTR {
    hn::StoreU(hn::MulAdd(hn::Set(d, second.scale), hn::LoadU(d, second.values + i),
                          hn::LoadU(d, first + i)),
               d, &target[i]);
  });
}

void combine(std::span<const Scaled> terms, std::span<float> target) {
  switch (terms.size()) {
    case 0:
      return std::fill(target.begin(), target.end(), 0.0F);
    case 1:
      if (terms[0].scale == 1 && terms[0].values == target.data()) return;
      return combine_terms<1>(terms, target);
    case 2:
      if (terms[0].scale == 1 && std::abs(terms[1].scale) == 1)
        return add_or_subtract(terms[0].values, terms[1], target);
      return combine_terms<2>(terms, target);
    case 3:
      return combine_terms<3>(terms, target);
    default:
      return combine_terms<4>(terms, target);
  }
}

void stream_copy(std::span<const float> values, float* target) {
  if ((reinterpret_cast<std::uintptr_t>(target) | values.size_bytes()) % cache_line != 0) {
    std::ranges::copy(values, target);
    return;
  }
  const Floats d;
  for (std::size_t i = 0; i < values.size(); i += hn::Lanes(d))
    hn::Stream(hn::LoadU(d, &values[i]), d, target + i);
}

void copy_where(const float* where, const float* values, std::span<float> target) {
  for_each_vector(target.size(), [=](auto d, std::size_t i) HWY_ATTR {
    const auto unchanged = hn::Eq(hn::LoadU(d, where + i), hn::Zero(d));
    hn::StoreU(hn::IfThenElse(unchanged, hn::LoadU(d, &target[i]), hn::LoadU(d, values + i)), d,
               &target[i]);
  });
}

template <Norm Kind>
double sum_in_lanes(std::span<const float> values) {
  constexpr std::size_t width = 16;
  const hn::CappedTag<double, width / 2> d;
  const hn::Rebind<float, decltype(d)> narrow;
  const std::size_t lanes = hn::Lanes(d);
  const auto add = [&](auto& sum, std::size_t i) HWY_ATTR {
    const auto v = hn::PromoteTo(d, hn::LoadU(narrow, values.data() + i));
    // The square of a float is exact in a double, so fusing it changes no bit.
    sum = Kind == Norm::squares ? hn::MulAdd(v, v, sum) : hn::Add(sum, hn::Abs(v));
  };

  std::array<double, width> partial{};
  const std::size_t vectorised = values.size() / width * width;
  // With four sums at once, no addition waits for the one before it. The widest vectors need two.
  const bool has_four = 4 * lanes <= width;
  for (std::size_t lane = 0; lane < width; lane += 4 * lanes) {
    auto first = hn::Zero(d);
    auto second = first;
    auto third = first;
    auto fourth = first;
    for (std::size_t i = lane; i < vectorised; i += width) {
      add(first, i);
      add(second, i + lanes);
      if (!has_four) continue;
      add(third, i + 2 * lanes);
      add(fourth, i + 3 * lanes);
    }
    hn::StoreU(first, d, &partial[lane]);
    hn::StoreU(second, d, &partial[lane + lanes]);
    if (!has_four) continue;
    hn::StoreU(third, d, &partial[lane + 2 * lanes]);
    hn::StoreU(fourth, d, &partial[lane + 3 * lanes]);
  }
  for (std::size_t i = vectorised; i < values.size(); ++i) {
    const double v = values[i];
    partial[i - vectorised] += Kind == Norm::squares ? v * v : std::abs(v);
  }
  for (std::size_t half = width / 2; half > 0; half /= 2) {
    for (std::size_t lane = 0; lane < half; ++lane) partial[lane] += partial[lane + half];
  }
  return partial[0];
}

double sum_of(Norm norm, std::span<const float> values) {
  return norm == Norm::squares ? sum_in_lanes<Norm::squares>(values)
                               : sum_in_lanes<Norm::magnitudes>(values);
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

HWY_EXPORT(combine);
HWY_EXPORT(copy_where);
HWY_EXPORT(stream_copy);
HWY_EXPORT(sum_of);
HWY_EXPORT(target_name);

void combine(std::span<const Scaled> terms, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(combine)(terms, target);
}

void copy_where(const float* where, const float* values, std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(copy_where)(where, values, target);
}

void stream_copy(std::span<const float> values, float* target) {
  HWY_DYNAMIC_DISPATCH(stream_copy)(values, target);
}

void end_streaming() { hwy::FlushStream(); }

void add_scaled(float scale, const float* values, std::span<float> target) {
  combine(std::array<Scaled, 2>{{{1, target.data()}, {scale, values}}}, target);
}

double sum_of(Norm norm, std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(sum_of)(norm, values);
}

std::string instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

void use_instruction_set(const std::string& name) {
  std::string names;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
    names += (names.empty() ? "" : ", ") + std::string(hwy::TargetName(target));
  }
  throw InputError("this machine has no instruction set '" + name + "'; choose from: " + names);
}

}  // namespace gossip::simd
#endif
