#pragma once

#include "core/cuda/quads.cuh"

// Sums over a warp or a block, in a fixed order. All its threads must call them together.
namespace gossip::cuda {

constexpr unsigned warp_threads = 32;
constexpr unsigned block_warps = block_threads / warp_threads;
constexpr unsigned whole_warp = 0xFFFFFFFFU;

__device__ inline unsigned lane_index() { return threadIdx.x % warp_threads; }
__device__ inline unsigned warp_index() { return threadIdx.x / warp_threads; }

template <class T>
__device__ T from_lane_partner(T value, unsigned distance) {
  return __shfl_xor_sync(whole_warp, value, static_cast<int>(distance));
}

__device__ inline Quad from_lane_partner(Quad quad, unsigned distance) {
  for (float& value : quad.at) value = from_lane_partner(value, distance);
  return quad;
}

/// Returns the value of the thread whose index differs in the bit `distance`.
template <class T>
__device__ T from_partner(T value, unsigned distance) {
  if (distance < warp_threads) return from_lane_partner(value, distance);
  __shared__ T values[block_threads];  // NOLINT(*-avoid-c-arrays): device code
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[threadIdx.x ^ distance];
  __syncthreads();  // The next call overwrites the values.
  return value;
}

/// Every lane gets the result.
template <class T>
__device__ T warp_sum(T value) {
  for (unsigned step = warp_threads / 2; step > 0; step /= 2) {
    value += from_lane_partner(value, step);
  }
  return value;
}

template <class T>
struct Scan {
  T before;  // the sum over the threads of lower index
  T total;
};

template <class T>
__device__ Scan<T> block_scan(T value) {
  __shared__ T warp_totals[block_warps];  // NOLINT(*-avoid-c-arrays): device code
  T through = value;
  for (unsigned step = 1; step < warp_threads; step *= 2) {
    const T lower = __shfl_up_sync(whole_warp, through, step);
    if (lane_index() >= step) through += lower;
  }
  if (lane_index() == warp_threads - 1) warp_totals[warp_index()] = through;
  __syncthreads();
  Scan<T> scan{through - value, 0};
  for (unsigned warp = 0; warp < block_warps; ++warp) {
    if (warp < warp_index()) scan.before += warp_totals[warp];
    scan.total += warp_totals[warp];
  }
  __syncthreads();  // the next call overwrites the totals
  return scan;
}

}  // namespace gossip::cuda
