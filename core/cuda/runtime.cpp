#include "core/cuda/entry.hpp"

#include <gossip/cuda.hpp>
#include <gossip/error.hpp>
#include <gossip/text.hpp>

#include <fmt/format.h>

namespace gossip {

CudaDevices find_cuda_devices() {
  int count = 0;  // which stays unwritten if there is no driver
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {count, ""};
  if (status == cudaErrorInsufficientDriver) {
    return {0, fmt::format("there is no NVIDIA driver for CUDA {} on this machine; install one",
                           CUDART_VERSION / 1000)};
  }
  return {0, fmt::format("no GPU is visible ({}); check CUDA_VISIBLE_DEVICES and the job's GPUs",
                         cudaGetErrorString(status))};
}

namespace cuda {
namespace {

/// A destructor cannot throw. A fault of the device is sticky, so the next call reports it.
void forget(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

void check_allocation(cudaError_t status, std::size_t size, const std::string& where) {
  if (status != cudaErrorMemoryAllocation) return check(status, "allocating memory");
  forget(status);
  throw Error(
      fmt::format("out of {} while allocating {}; use a smaller model, a shorter period "
                  "with choco, or fewer workers on a GPU",
                  where, format_bytes(static_cast<double>(size))));
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  forget(status);
  const char* const remedy = status == cudaErrorNoKernelImageForDevice
                                 ? "build with this GPU in CMAKE_CUDA_ARCHITECTURES"
                                 : "an earlier kernel may be the cause: try compute-sanitizer";
  throw Error(
      fmt::format("CUDA failed while {}: {}; {}", action, cudaGetErrorString(status), remedy));
}

void select(Device device) {
  int current = 0;
  check(cudaGetDevice(&current), "asking for the current GPU");
  if (current != device.index) check(cudaSetDevice(device.index), "selecting a GPU");
}

Buffer allocate(Device device, std::size_t size, Stream stream) {
  if (size == 0) return {nullptr, 0, device};
  select(device);
  void* memory = nullptr;
  check_allocation(cudaMalloc(&memory, size), size, "memory on " + to_string(device));
  const auto release = [](std::byte* bytes) { forget(cudaFree(bytes)); };
  Buffer buffer(std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), release), size, device);
  check(cudaMemsetAsync(memory, 0, size, stream), "clearing memory");
  return buffer;
}

Buffer allocate_pinned(std::size_t size) {
  if (size == 0) return {};
  void* memory = nullptr;
  check_allocation(cudaMallocHost(&memory, size), size, "pinned host memory");
  const auto release = [](std::byte* bytes) { forget(cudaFreeHost(bytes)); };
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), release), size,
          Device::cpu()};
}

Buffer allocate_zeroed(Device device, std::size_t size) {
  Buffer buffer = allocate(device, size, nullptr);
  synchronize(nullptr);
  return buffer;
}

void copy_async(void* to, const void* from, std::size_t size, Stream stream) {
  if (size > 0) check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream), "copying");
}

void copy_and_wait(void* to, const void* from, std::size_t size, Device device, Stream stream) {
  select(device);
  copy_async(to, from, size, stream);
  synchronize(stream);
}

void synchronize(Stream stream) { check(cudaStreamSynchronize(stream), "waiting for a stream"); }

std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  return {stream, [](cudaStream_t made) { forget(cudaStreamDestroy(made)); }};
}

Event::Event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  event_.reset(event, [](cudaEvent_t made) { forget(cudaEventDestroy(made)); });
}

void Event::record(Stream stream) {
  check(cudaEventRecord(event_.get(), stream), "recording an event");
}

bool Event::has_fired() const {
  const cudaError_t status = cudaEventQuery(event_.get());
  if (status == cudaErrorNotReady) {
    forget(status);
    return false;
  }
  check(status, "polling an event");
  return true;
}

void Event::hold(Stream stream) const {
  check(cudaStreamWaitEvent(stream, event_.get(), 0), "ordering two streams");
}

void Event::wait() const { check(cudaEventSynchronize(event_.get()), "waiting for an event"); }

}  // namespace cuda
}  // namespace gossip
