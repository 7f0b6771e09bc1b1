#pragma once

#include <gossip/buffer.hpp>

#include <cuda_runtime.h>

#include <memory>

// Checked, owning forms of the CUDA calls that the library and its trainer use. This header is
// opt-in: it needs the toolkit, and a build of the library that has CUDA.
namespace gossip::cuda {

/// Throws an Error that names `action`, unless `status` is success.
void check(cudaError_t status, const char* action);

/// Makes the device the calling thread's current one, and leaves it so: going back to a default
/// that was never used would make a context there.
void select(Device device);

/// Device memory, zeroed in the order of `stream`. It may outlive that stream, since freeing it
/// waits for all work queued on the device.
Buffer allocate(Device device, std::size_t size, Stream stream);
/// Page-locked host memory, which copies can use without blocking. It is not zeroed. Freeing it
/// waits for the device that is current now.
Buffer allocate_pinned(std::size_t size);

/// Queues a copy. Host memory must be pinned, and stay as it is until the copy has run.
void copy_async(void* to, const void* from, std::size_t size, Stream stream);
void synchronize(Stream stream);

/// A stream on the current device that does not synchronise with the default one.
std::shared_ptr<CUstream_st> make_stream();

class Event {
 public:
  /// On the current device. Until it is recorded it counts as fired.
  Event();

  void record(Stream stream);
  [[nodiscard]] bool has_fired() const;
  /// Work queued on `stream` from now on waits for the last record.
  void hold(Stream stream) const;
  /// The calling thread does.
  void wait() const;

 private:
  std::shared_ptr<CUevent_st> event_;
};

constexpr unsigned block_threads = 256;

/// Launches that many blocks of `block_threads`.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), std::size_t blocks, Stream stream,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace gossip::cuda
