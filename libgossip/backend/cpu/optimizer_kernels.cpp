#include "libgossip/backend/cpu/optimizer_kernels.hpp"

#include "core/prefetch.hpp"

#include <cfloat>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libgossip/backend/cpu/optimizer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gossip::simd::HWY_NAMESPACE {
namespace {

enum class Momentum { none, classic, nesterov };

/// Flushes subnormals to zero. With a zero gradient the momentum would decay to a subnormal value
/// and stay there, which is slow on some CPUs.
template <class Tag, class Values>
HWY_INLINE Values flushed(Tag d, Values values) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(values), hn::Set(d, FLT_MIN)), values);
}

template <Momentum Kind>
void local_step(std::span<float> target, const float* z, const float* g, float* m,
                const SgdSettings settings) {
  for_each_vector(target.size(), [=](auto d, std::size_t i) HWY_ATTR {
    auto direction = hn::Add(hn::Mul(hn::Set(d, settings.gradient_weight), hn::LoadU(d, g + i)),
                             hn::Mul(hn::Set(d, settings.weight_decay), hn::LoadU(d, z + i)));
    const auto before = hn::LoadU(d, &target[i]);
    if constexpr (Kind != Momentum::none) {
      const auto beta = hn::Set(d, settings.momentum);
      const auto velocity = flushed(d, hn::Add(hn::Mul(beta, hn::LoadU(d, m + i)), direction));
      hn::StoreU(velocity, d, m + i);
      direction =
          Kind == Momentum::nesterov ? hn::Add(direction, hn::Mul(beta, velocity)) : velocity;
    }
    hn::StoreU(hn::Sub(before, hn::Mul(hn::Set(d, settings.lr), direction)), d, &target[i]);
  });
}

void sgd_step(std::span<float> target, const float* z, const float* g, float* m,
              SgdSettings settings) {
  if (m == nullptr) return local_step<Momentum::none>(target, z, g, m, settings);
  if (settings.nesterov) return local_step<Momentum::nesterov>(target, z, g, m, settings);
  local_step<Momentum::classic>(target, z, g, m, settings);
}

void adam_step(std::span<float> target, const float* z, const float* g, float* m, float* v,
               const AdamSettings& settings) {
  for_each_vector(target.size(), [=](auto d, std::size_t i) HWY_ATTR {
    // Memory would be idle during the roots and quotients, so this kernel prefetches its moments.
    prefetch(m + i, tile_size * sizeof(float));
    prefetch(v + i, tile_size * sizeof(float));
    const auto update_mean = [d](float* mean, float decay, auto sample) HWY_ATTR {
      const auto old = hn::LoadU(d, mean);
      const auto moved = flushed(d, hn::Add(old, hn::Mul(hn::Set(d, decay), hn::Sub(sample, old))));
      hn::StoreU(moved, d, mean);
      return moved;
    };
    const auto decay = hn::Mul(hn::Set(d, settings.weight_decay), hn::LoadU(d, z + i));
    auto gradient = hn::Mul(hn::Set(d, settings.gradient_weight), hn::LoadU(d, g + i));
    if (!settings.decays.decoupled) gradient = hn::Add(gradient, decay);
    const auto first = update_mean(m + i, settings.decays.first, gradient);
    const auto second = update_mean(v + i, settings.decays.second, hn::Mul(gradient, gradient));

    const auto root = hn::Mul(hn::Sqrt(second), hn::Set(d, settings.correction.second));
    auto direction = hn::Div(hn::Mul(first, hn::Set(d, settings.correction.first)),
                             hn::Add(root, hn::Set(d, settings.decays.epsilon)));
    if (settings.decays.decoupled) direction = hn::Add(direction, decay);
    hn::StoreU(hn::Sub(hn::LoadU(d, &target[i]), hn::Mul(hn::Set(d, settings.lr), direction)), d,
               &target[i]);
  });
}

void add_flow(std::span<float> z, const float* in, const float* out, FlowWeights weights) {
  const auto add = [=](const auto& in_weighted, const auto& out_weighted) HWY_ATTR {
    for_each_vector(z.size(), [=](auto d, std::size_t i) HWY_ATTR {
      const auto value = hn::LoadU(d, &z[i]);
      const auto flow = [&](const float* copy, float share, auto weighted) HWY_ATTR {
        return hn::Mul(hn::Set(d, share), hn::Sub(hn::LoadU(d, copy + i), weighted));
      };
      const auto net = hn::Sub(flow(in, weights.in.share, in_weighted(d, value)),
                               flow(out, weights.out.share, out_weighted(d, value)));
      hn::StoreU(hn::Add(value, net), d, &z[i]);
    });
  };
  if (weights.in.y == weights.out.y) {
    return with_factor(weights.in.y, [&](const auto& both) HWY_ATTR { add(both, both); });
  }
  add(times(weights.in.y), times(weights.out.y));
}

float largest_magnitude(std::span<const float> values) { return largest_magnitude_in(values); }

}  // namespace
}  // namespace gossip::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gossip::simd {

HWY_EXPORT(sgd_step);
HWY_EXPORT(adam_step);
HWY_EXPORT(add_flow);
HWY_EXPORT(largest_magnitude);

void sgd_step(std::span<float> target, const float* z, const float* g, float* m,
              SgdSettings settings) {
  HWY_DYNAMIC_DISPATCH(sgd_step)(target, z, g, m, settings);
}

void adam_step(std::span<float> target, const float* z, const float* g, float* m, float* v,
               const AdamSettings& settings) {
  HWY_DYNAMIC_DISPATCH(adam_step)(target, z, g, m, v, settings);
}

void add_flow(std::span<float> z, const float* in, const float* out, FlowWeights weights) {
  HWY_DYNAMIC_DISPATCH(add_flow)(z, in, out, weights);
}

float largest_magnitude(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(largest_magnitude)(values);
}

}  // namespace gossip::simd
#endif
