#pragma once

#include <cstddef>
#include <cstdint>

// What tests can ask of the emulated GPUs. With GOSSIP_EMULATE_CUDA_AWARE_MPI in the environment,
// MPI claims to take device memory, and can.
namespace emulator {

constexpr int devices = 2;
constexpr std::size_t memory_bytes = std::size_t{1} << 30;  // of all together

/// What the calling thread has asked for so far.
struct Counts {
  std::uint64_t launches = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t bytes_to_device = 0;
  /// Calls that may block on the device, allocations and copies of pageable memory included.
  std::uint64_t synchronisations = 0;
};

Counts counts();

/// Makes the calling thread's n-th CUDA call from now fail, counting from 1; 0 makes none.
/// Returns whether an earlier such failure was still to come.
bool fail_call(std::uint64_t n);

/// Whether host code may touch device memory.
bool memory_is_open();

/// For what CUDA leaves undefined.
[[noreturn]] void die(const char* cause);

}  // namespace emulator
