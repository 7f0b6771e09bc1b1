#include "test/support/scalar_twins.hpp"

#include "compressors/formats/quantised.hpp"
#include "compressors/formats/sparse.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <utility>

namespace gossip::test::scalar {
namespace {

/// Rounds to nearest even, with `digits` significant bits and a step of at least 2^least_exponent.
float round_to(float value, int digits, int least_exponent) {
  int exponent = 0;
  std::frexp(value, &exponent);
  const double step = std::ldexp(1.0, std::max(exponent - digits, least_exponent));
  return static_cast<float>(std::nearbyint(value / step) * step);
}

std::size_t kept(double fraction, std::size_t d) {
  return std::max<std::size_t>(1,
                               static_cast<std::size_t>(fraction * static_cast<double>(d) + 1e-9));
}

Floats topk(const Floats& v, double fraction) {
  std::vector<std::size_t> order(v.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return std::abs(v[a]) > std::abs(v[b]); });
  Floats q(v.size());
  for (std::size_t j = 0; j < kept(fraction, v.size()); ++j) q[order[j]] = v[order[j]];
  return q;
}

Floats randk(const Floats& v, double fraction, bool unbiased, const MessageOrigin& origin) {
  const auto d = static_cast<std::uint32_t>(v.size());
  const auto k = static_cast<std::uint32_t>(kept(fraction, d));
  const formats::RandomPositions positions(d, k, origin.random());
  const auto gain = static_cast<float>(unbiased ? static_cast<double>(d) / k : 1);
  Floats q(d);
  for (std::uint32_t j = 0; j < k; ++j) q.at(positions.at(j)) = gain * v.at(positions.at(j));
  return q;
}

Floats sign(const Floats& v, std::size_t block) {
  Floats q(v.size());
  for (std::size_t first = 0; first < v.size(); first += block) {
    const std::size_t end = std::min(v.size(), first + block);
    double sum = 0;
    for (std::size_t i = first; i < end; ++i) sum += std::abs(v[i]);
    const auto mean = static_cast<float>(sum / static_cast<double>(end - first));
    for (std::size_t i = first; i < end; ++i) q[i] = v[i] < 0 ? -mean : mean;
  }
  return q;
}

Floats qsgd(const Floats& v, double bits, std::size_t block, bool unbiased,
            const MessageOrigin& origin) {
  const double s = std::exp2(bits - 1) - 1;
  const formats::Dither dither(origin.random());
  Floats q(v.size());
  for (std::size_t first = 0; first < v.size(); first += block) {
    const std::size_t end = std::min(v.size(), first + block);
    const auto d = static_cast<double>(end - first);
    double squares = 0;
    for (std::size_t i = first; i < end; ++i) squares += static_cast<double>(v[i]) * v[i];
    if (squares == 0) continue;
    const double norm = std::sqrt(squares);
    const double tau = unbiased ? 1 : 1 + std::min(d / (s * s), std::sqrt(d) / s);
    for (std::size_t i = first; i < end; ++i) {
      const float u = dither.at(static_cast<std::uint32_t>(i));
      const float level = std::min(std::floor(std::abs(v[i]) * static_cast<float>(s / norm) + u),
                                   static_cast<float>(s));
      q[i] = std::copysign(level * static_cast<float>(norm / (s * tau)), v[i]);
    }
  }
  return q;
}

Floats ints(const Floats& v, int bits, std::size_t block) {
  const auto range = static_cast<float>(bits == 2 ? 2 : (1 << (bits - 1)) - 1);
  const float highest = bits == 2 ? 1.5F : range;
  Floats q(v.size());
  for (std::size_t first = 0; first < v.size(); first += block) {
    const std::size_t end = std::min(v.size(), first + block);
    float largest = 0;
    for (std::size_t i = first; i < end; ++i) largest = std::max(largest, std::abs(v[i]));
    for (std::size_t i = first; i < end && largest > 0; ++i) {
      const float level = std::floor(v[i] / largest * range + (highest + 0.5F)) - highest;
      q[i] = std::min(level, highest) * (1 / range) * largest;
    }
  }
  return q;
}

void hadamard_transform(Floats& t) {
  for (std::size_t stride = 1; stride < t.size(); stride *= 2) {
    for (std::size_t i = 0; i < t.size(); ++i) {
      if ((i & stride) != 0) continue;
      std::tie(t[i], t[i + stride]) = std::pair(t[i] + t[i + stride], t[i] - t[i + stride]);
    }
  }
}

Floats rotated_sign(const Floats& v, std::size_t block, const MessageOrigin& origin) {
  Floats q(v.size());
  for (std::size_t first = 0; first < v.size(); first += block) {
    const std::size_t count = std::min(block, v.size() - first);
    Floats t(std::bit_ceil(count));
    const auto n = static_cast<float>(t.size());
    for (std::size_t i = 0; i < count; ++i)
      t[i] = random_sign(origin, first + i) * v[first + i] / n;
    hadamard_transform(t);
    double sum = 0;
    for (float& x : t) sum += std::abs(std::exchange(x, x < 0 ? -1.0F : 1.0F));
    hadamard_transform(t);
    for (std::size_t i = 0; i < count; ++i) {
      const float value = random_sign(origin, first + i) * t[i] * static_cast<float>(sum / n);
      q[first + i] = std::clamp(value, -FLT_MAX, FLT_MAX);
    }
  }
  return q;
}

}  // namespace

float random_sign(const MessageOrigin& origin, std::size_t position) {
  return (origin.random().bits(position / 32) >> position % 32 & 1) != 0 ? -1 : 1;
}

void add_flow(Floats& z, const Floats& in, const Floats& out, const FlowWeights& weights) {
  for (std::size_t i = 0; i < z.size(); ++i) {
    z[i] += weights.in.share * (in[i] - weights.in.y * z[i]) -
            weights.out.share * (out[i] - weights.out.y * z[i]);
  }
}

void adam_step(Floats& z, const Floats& g, Floats& m, Floats& v,
               const simd::AdamSettings& settings) {
  for (std::size_t i = 0; i < z.size(); ++i) {
    const float decay = settings.weight_decay * z[i];
    const float weighted = settings.gradient_weight * g[i];
    const float gradient = settings.decays.decoupled ? weighted : weighted + decay;
    m[i] += settings.decays.first * (gradient - m[i]);
    v[i] += settings.decays.second * (gradient * gradient - v[i]);
    const float d = m[i] * settings.correction.first /
                    (std::sqrt(v[i]) * settings.correction.second + settings.decays.epsilon);
    z[i] -= settings.lr * (settings.decays.decoupled ? d + decay : d);
  }
}

void sgd_step(Floats& z, const Floats& g, Floats& m, const simd::SgdSettings& settings) {
  for (std::size_t i = 0; i < z.size(); ++i) {
    float d = settings.gradient_weight * g[i] + settings.weight_decay * z[i];
    if (!m.empty()) {
      m[i] = settings.momentum * m[i] + d;
      if (std::abs(m[i]) < FLT_MIN) m[i] = 0;
      d = settings.nesterov ? d + settings.momentum * m[i] : m[i];
    }
    z[i] -= settings.lr * d;
  }
}

Floats compress(const std::string& text, const Floats& v, const MessageOrigin& origin) {
  if (v.empty()) return v;
  Spec spec("compressor", text);
  const bool unbiased = spec.take_flag("unbiased");
  const bool is_int = spec.name().starts_with("int");
  const double default_block = is_int ? 64 : spec.name() == "rotated-sign" ? 256 : 1e12;
  const auto block = static_cast<std::size_t>(spec.take_number("block").value_or(default_block));
  const double value = spec.take_number().value_or(0);
  if (spec.name() == "topk") return topk(v, value);
  if (spec.name() == "randk") return randk(v, value, unbiased, origin);
  if (spec.name() == "sign") return sign(v, block);
  if (spec.name() == "qsgd") return qsgd(v, value, block, unbiased, origin);
  if (spec.name() == "rotated-sign") return rotated_sign(v, block, origin);
  if (is_int) return ints(v, spec.name().back() - '0', block);
  Floats q = v;
  for (float& x : q) {
    if (spec.name() == "fp16") x = round_to(std::clamp(x, -65504.0F, 65504.0F), 11, -24);
    if (spec.name() == "bf16") x = round_to(x, 8, -133);
  }
  return q;
}

std::vector<std::string> compressor_specs() {
  std::vector<std::string> specs{"topk:0.01",
                                 "topk:0.6",
                                 "topk:1",
                                 "randk:0.75",
                                 "randk:1",
                                 "randk:0.1:unbiased",
                                 "sign:block=32",
                                 "sign:block=7",
                                 "sign:block=700",
                                 "qsgd:2",
                                 "qsgd:17:unbiased",
                                 "qsgd:8:block=100",
                                 "qsgd:4:block=128",
                                 "qsgd:3:block=8",
                                 "int2:block=16",
                                 "int4:block=2048",
                                 "rotated-sign:block=16",
                                 "rotated-sign:block=4096"};
  for (const Listing& listing : known_compressors()) specs.push_back(listing.example);
  return specs;
}

}  // namespace gossip::test::scalar
