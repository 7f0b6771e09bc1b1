// Asynchronous copies into shared memory. The target holds NaN until the thread waits for them.
#pragma once

#include <cuda_runtime.h>

namespace emulator {

/// Copies the first `size` bytes of `value`.
void start_copy(void* shared, float4 value, std::size_t size);
void finish_copies();

}  // namespace emulator

// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier): These are CUDA's names.
inline void __pipeline_memcpy_async(void* shared, const void* global, std::size_t size) {
  if (size == sizeof(float4) / 2) {
    const auto* const words = static_cast<const std::uint32_t*>(global);
    return emulator::start_copy(shared,
                                {__uint_as_float(words[0]), __uint_as_float(words[1]), 0, 0}, size);
  }
  // The compiler does not instrument a struct that is loaded as an argument, so the traffic counter
  // would miss it.
  const auto [x, y, z, w] = *static_cast<const float4*>(global);
  emulator::start_copy(shared, {x, y, z, w}, size);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(std::size_t /*prior*/) { emulator::finish_copies(); }
// NOLINTEND(*-identifier-naming, *-reserved-identifier)
