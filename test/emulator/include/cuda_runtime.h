// Kernel launches and the device built-ins that the project uses, so that its real kernels compile
// for the CPU. The names are CUDA's.
#pragma once

// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier, *-avoid-c-arrays, *-macro-to-enum)
#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __builtin_assume(condition) static_cast<void>(condition)
#define __shared__ thread_local  // Blocks run one at a time, each on a single host thread.

struct dim3 {
  dim3(unsigned width = 1) noexcept : x(width) {}
  unsigned x;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes = 0;
  cudaStream_t stream = nullptr;
};

namespace emulator {

/// Runs `thread` for every thread of a grid.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
/// Raises a kernel's limit of dynamic shared memory to `bytes`.
void allow_shared_memory(const void* kernel, std::size_t bytes);
/// Aborts if `bytes` exceeds the kernel's limit of dynamic shared memory.
void check_shared_memory(const void* kernel, std::size_t bytes);
/// Waits for the warp, and returns the value that each of its 32 lanes passed.
const std::uint64_t* exchange_in_warp(unsigned mask, std::uint64_t value);

template <class T>
T from_lane(unsigned mask, T value, unsigned lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &exchange_in_warp(mask, bits)[lane], sizeof value);
  return value;
}

}  // namespace emulator

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  emulator::check_shared_memory(reinterpret_cast<const void*>(kernel), config->dynamicSmemBytes);
  return emulator::queue_kernel(
      config->stream, [shape = *config, kernel, copies = std::tuple<Parameters...>(arguments...)] {
        emulator::run_grid(shape, [&] { std::apply(kernel, copies); });
      });
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int value) {
  emulator::allow_shared_memory(reinterpret_cast<const void*>(kernel), value);
  return cudaSuccess;
}

extern dim3 threadIdx;
extern dim3 blockIdx;

void __syncthreads();
inline void __threadfence() {}
inline bool __isGlobal(const void* /*memory*/) { return true; }
unsigned __ballot_sync(unsigned mask, int predicate);

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  return emulator::from_lane(mask, value, (threadIdx.x ^ lanes) % 32);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return emulator::from_lane(mask, value, lane < distance ? lane : lane - distance);
}

// There is no floating-point atomic on purpose: its result would depend on the order.
template <std::unsigned_integral T>
T atomicAdd(T* target, T value) {
  const T before = *target;
  *target += value;
  return before;
}
inline void atomicOr(unsigned* target, unsigned value) { *target |= value; }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline int __popc(unsigned word) { return std::popcount(word); }
inline int __clz(int word) { return std::countl_zero(static_cast<unsigned>(word)); }
inline unsigned __ldcg(const unsigned* word) { return *word; }
inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
// NOLINTEND(*-identifier-naming, *-reserved-identifier, *-avoid-c-arrays, *-macro-to-enum)
