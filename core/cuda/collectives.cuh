#pragma once

#include <gossip/cuda.hpp>

// Sums over a warp or a block, in a fixed order. All its threads must call them together.
namespace gossip::cuda {

constexpr unsigned warp_threads = 32;
constexpr unsigned block_warps = block_threads / warp_threads;
constexpr unsigned whole_warp = 0xFFFFFFFFU;

__device__ inline unsigned lane_index() { return threadIdx.x % warp_threads; }
__device__ inline unsigned warp_index() { return threadIdx.x / warp_threads; }

/// Every lane gets the result.
template <class T>
__device__ T warp_sum(T value) {
  for (unsigned step = warp_threads / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(whole_warp, value, static_cast<int>(step));
  }
  return value;
}

/// Returns the value of the thread whose index differs in the bit `distance`.
template <class T>
__device__ T from_partner(T value, unsigned distance) {
  if (distance < warp_threads)
    return __shfl_xor_sync(whole_warp, value, static_cast<int>(distance));
  __shared__ T values[block_threads];  // NOLINT(*-avoid-c-arrays): device code
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[threadIdx.x ^ distance];
  __syncthreads();  // The next call overwrites the values.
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

/// Calls `write(i, the sum of read(j) over j < i)` for each i below `count`.
template <class Read, class Write>
__device__ void block_scan_range(std::size_t count, const Read& read, const Write& write) {
  using T = decltype(read(0));
  T carry = 0;
  for (std::size_t first = 0; first < count; first += block_threads) {
    const std::size_t i = first + threadIdx.x;
    const Scan<T> scan = block_scan(i < count ? read(i) : T{0});
    if (i < count) write(i, carry + scan.before);
    carry += scan.total;
  }
}

}  // namespace gossip::cuda
