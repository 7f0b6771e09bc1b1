#pragma once

#include "core/cuda/tiling.hpp"
#include "core/vector.hpp"

// A thread works on quads of consecutive elements, which one instruction loads where it can.
namespace gossip::cuda {

constexpr std::uint32_t quad_size = 4;

struct Quad {
  float at[quad_size];  // NOLINT(*-avoid-c-arrays): device code
};

/// Elements `i` to `i + 3` of a tensor of `size`. Those past the end read as 0, and are not
/// written.
struct QuadPlace {
  std::uint32_t i;
  std::uint32_t size;

  [[nodiscard]] __device__ bool holds(std::uint32_t lane) const { return i + lane < size; }

  [[nodiscard]] __device__ Quad load(const float* tensor) const {
    if (is_vector(tensor)) {
      const float4 v = *reinterpret_cast<const float4*>(tensor + i);
      return {{v.x, v.y, v.z, v.w}};
    }
    Quad quad{};
    for (std::uint32_t k = 0; k < quad_size; ++k) quad.at[k] = holds(k) ? tensor[i + k] : 0.0F;
    return quad;
  }

  __device__ void store(float* tensor, const Quad& quad) const {
    if (is_vector(tensor)) {
      *reinterpret_cast<float4*>(tensor + i) = {quad.at[0], quad.at[1], quad.at[2], quad.at[3]};
      return;
    }
    for (std::uint32_t k = 0; k < quad_size; ++k) {
      if (holds(k)) tensor[i + k] = quad.at[k];
    }
  }

  /// tensor += scale * quad.
  __device__ void add(float* tensor, float scale, const Quad& quad) const {
    Quad sum = load(tensor);
    for (std::uint32_t k = 0; k < quad_size; ++k) sum.at[k] += scale * quad.at[k];
    store(tensor, sum);
  }

 private:
  [[nodiscard]] __device__ bool is_vector(const float* tensor) const {
    return holds(quad_size - 1) && reinterpret_cast<std::uintptr_t>(tensor) % sizeof(float4) == 0;
  }
};

/// Calls `body(place)` for this thread's quads of the tile.
template <class Body>
__device__ void for_each_quad(const Tile& tile, const Body& body) {
  for (std::uint32_t i = tile.first + quad_size * threadIdx.x; i < tile.end();
       i += quad_size * block_threads) {
    body(QuadPlace{i, tile.size});
  }
}

__device__ inline float* tensor_of(const Vector& vector, const Tile& tile) {
  return vector.at(tile.tensor, tile.offset);
}

/// A sum on one tensor. It rounds as the CPU's does.
class TensorSum {
 public:
  __device__ TensorSum(const Sum& sum, const Tile& tile) {
    for (int t = 0; t < Sum::max_terms; ++t) {
      scales_[t] = sum.terms[t].scale;
      values_[t] = t < sum.count ? tensor_of(sum.terms[t].vector, tile) : nullptr;
      if (values_[t] != nullptr) start_ = -0.0F;  // which, added to anything, changes nothing
    }
  }

  [[nodiscard]] __device__ float at(std::uint32_t i) const {
    float total = start_;
    for (int t = 0; t < Sum::max_terms; ++t) {
      if (values_[t] != nullptr) total += scales_[t] * values_[t][i];
    }
    return total;
  }

  [[nodiscard]] __device__ Quad at(const QuadPlace& place) const {
    Quad total{{start_, start_, start_, start_}};
    for (int t = 0; t < Sum::max_terms; ++t) {
      if (values_[t] == nullptr) continue;
      const Quad quad = place.load(values_[t]);
      for (std::uint32_t k = 0; k < quad_size; ++k) total.at[k] += scales_[t] * quad.at[k];
    }
    return total;
  }

 private:
  float scales_[Sum::max_terms]{};         // NOLINT(*-avoid-c-arrays): device code
  const float* values_[Sum::max_terms]{};  // NOLINT(*-avoid-c-arrays)
  float start_ = 0;
};

}  // namespace gossip::cuda
