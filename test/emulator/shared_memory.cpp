// Dynamic shared memory, and the asynchronous copies into it.
#include "test/emulator/shared_memory.hpp"

#include "test/emulator/emulator.hpp"

#include <cuda_pipeline_primitives.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <vector>

namespace {

// The first is the capacity of the oldest supported GPU. The second is CUDA's default limit.
constexpr std::size_t max_bytes = std::size_t{64} << 10;
constexpr std::size_t default_bytes = std::size_t{48} << 10;
constexpr std::size_t guard_bytes = 256;

}  // namespace

// This is the array that the kernels declare as `extern __shared__`.
namespace gossip::cuda {
// NOLINTNEXTLINE(*-avoid-c-arrays, misc-use-internal-linkage)
thread_local float4 dynamic_shared_memory[(max_bytes + guard_bytes) / sizeof(float4)];
}  // namespace gossip::cuda

namespace emulator {
namespace {

constexpr std::byte unwritten{0xFF};  // A float of these bytes is a NaN.

/// Returns a block's shared memory, followed by a guard zone.
std::span<std::byte> guarded(std::size_t bytes) {
  return std::as_writable_bytes(std::span(gossip::cuda::dynamic_shared_memory))
      .first(bytes + guard_bytes);
}

std::size_t& limit_of(const void* kernel) {
  static auto* const limits = new std::map<const void*, std::size_t>;
  return limits->try_emplace(kernel, default_bytes).first->second;
}

std::mutex limits_mutex;

struct Copy {
  void* target;
  float4 value;
  std::size_t size;
};

std::vector<Copy>& copies_of_this_thread() {
  constexpr std::size_t max_threads = 1024;
  static auto* const copies = new std::vector<std::vector<Copy>>(max_threads);
  return (*copies)[threadIdx.x];
}

}  // namespace

void allow_shared_memory(const void* kernel, std::size_t bytes) {
  if (bytes > max_bytes) die("a kernel asked for more shared memory than some GPUs have");
  const std::lock_guard lock(limits_mutex);
  limit_of(kernel) = bytes;
}

void check_shared_memory(const void* kernel, std::size_t bytes) {
  const std::lock_guard lock(limits_mutex);
  if (bytes > limit_of(kernel)) die("a launch has more shared memory than its kernel may have");
}

void reset_shared_memory(std::size_t bytes) { std::ranges::fill(guarded(bytes), unwritten); }

void check_shared_bounds(std::size_t bytes) {
  if (std::ranges::count(guarded(bytes).last(guard_bytes), unwritten) != guard_bytes) {
    die("a block wrote past the end of its shared memory");
  }
}

void start_copy(void* shared, float4 value, std::size_t size) {
  if (std::ranges::count(copies_of_this_thread(), shared, &Copy::target) > 0) {
    die("two asynchronous copies in flight have the same target, which CUDA leaves undefined");
  }
  std::fill_n(static_cast<std::byte*>(shared), size, unwritten);
  copies_of_this_thread().push_back({shared, value, size});
}

void finish_copies() {
  std::vector<Copy>& copies = copies_of_this_thread();
  for (const Copy& copy : copies) std::memcpy(copy.target, &copy.value, copy.size);
  copies.clear();
}

}  // namespace emulator
