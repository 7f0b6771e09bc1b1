#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>

// What tests can ask of the emulated GPUs. With GOSSIP_EMULATE_CUDA_AWARE_MPI in the environment,
// MPI claims to take device memory, and can unless the value is "claimed". It then calls itself
// Open MPI 5, or what GOSSIP_EMULATE_MPI_LIBRARY says.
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
  /// The times that it polled an event until the work before that had run.
  std::uint64_t polling_waits = 0;
  std::uint64_t copies = 0;
  std::uint64_t event_records = 0;
};

Counts counts();

/// Makes the calling thread's n-th CUDA call from now fail, counting from 1; 0 makes none.
/// Returns whether an earlier such failure was still to come.
bool fail_call(std::uint64_t n);

/// The bytes that cudaMalloc has handed out, and cudaFree has not taken back.
std::size_t allocated_bytes();
/// Returns whether the address is in live device or pinned memory. Only a kernel may call this.
bool is_allocated(const void* memory);

/// Starts capturing a graph, so that work queued on the stream is dropped.
void begin_capture(cudaStream_t stream, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal);
/// Returns false if a prohibited call has invalidated the capture, or if any work was captured.
bool end_capture(cudaStream_t stream);

/// A kernel that takes as long as a backward pass. Until it has been queued for `seconds`, or this
/// object is destroyed, polling finds it unfinished. A blocking call runs it at once.
class LongKernel {
 public:
  LongKernel(cudaStream_t stream, double seconds);
  LongKernel(const LongKernel&) = delete;
  LongKernel& operator=(const LongKernel&) = delete;
  ~LongKernel();

  [[nodiscard]] bool has_run() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

/// The size of the largest message that this process has given to MPI_Isend.
std::size_t largest_mpi_send();

/// Whether host code may touch device memory.
bool memory_is_open();

/// For what CUDA leaves undefined.
[[noreturn]] void die(const char* cause);

}  // namespace emulator
