#include "test/emulator/arena.hpp"
#include "test/emulator/queue.hpp"
#include "test/emulator/traffic.hpp"

#include <cuda_runtime.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

// NOLINTBEGIN(*-identifier-naming): CUDA's names
struct CUstream_st {
  int device = 0;
  std::shared_ptr<emulator::Queue> queue = std::make_shared<emulator::Queue>();
};

struct CUevent_st {
  int device = 0;
  emulator::Mark mark{};
  int polls = 0;
};

extern "C" int MPIX_Query_cuda_support() { return emulator::memory_is_open() ? 1 : 0; }
// NOLINTEND(*-identifier-naming)

namespace emulator {
namespace {

struct Gpus {
  std::mutex mutex;
  Arena arena;
  std::map<const char*, std::vector<char>, std::less<>> pinned;
  std::array<CUstream_st, devices> default_streams{{{0}, {1}}};
  std::set<CUstream_st*> streams{default_streams.data(), &default_streams[1]};
};

// Never destroyed: MPI may still hold memory when the program exits.
Gpus& gpus() {
  static auto* const instance = new Gpus;
  return *instance;
}

thread_local Counts own_counts;
thread_local int current_device = 0;
thread_local std::uint64_t calls_until_failure = 0;

template <class Action>
cudaError_t call(const Action& action) {
  if (calls_until_failure > 0) {
    if (--calls_until_failure == 0) return cudaErrorLaunchFailure;
  }
  const std::lock_guard lock(gpus().mutex);
  if constexpr (std::is_void_v<decltype(action())>) {
    action();
    return cudaSuccess;
  } else {
    return action();
  }
}

CUstream_st& resolve(cudaStream_t stream) {
  if (stream == nullptr) return gpus().default_streams.at(current_device);
  if (!gpus().streams.contains(stream)) die("a stream was used after it was destroyed");
  return *stream;
}

void reach(const Mark& mark) {
  if (mark.is_reached()) return;
  const Arena::Access access(gpus().arena);
  mark.reach();
}

void block_on(const Mark& mark) {
  ++own_counts.synchronisations;
  reach(mark);
}

void block_on_everything() {
  for (CUstream_st* stream : gpus().streams) block_on(stream->queue->end());
}

bool is_pinned(const void* memory) {
  const auto* const address = static_cast<const char*>(memory);
  auto after = gpus().pinned.upper_bound(address);
  if (after == gpus().pinned.begin()) return false;
  --after;
  return address < after->first + after->second.size();
}

}  // namespace

std::span<const std::byte> global_memory() {
  return std::as_bytes(std::span(gpus().arena.base(), memory_bytes));
}

Counts counts() { return own_counts; }
bool fail_call(std::uint64_t n) { return std::exchange(calls_until_failure, n) > 0; }

bool memory_is_open() {
  static const bool open = std::getenv("GOSSIP_EMULATE_CUDA_AWARE_MPI") != nullptr;
  return open;
}

void die(const char* cause) {
  std::fputs(cause, stderr);
  std::abort();
}

cudaError_t queue_kernel(cudaStream_t stream, std::function<void()> work) {
  return call([&] {
    if (resolve(stream).device != current_device) die("a launch on another device's stream");
    ++own_counts.launches;
    resolve(stream).queue->add(std::move(work));
  });
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { *count = devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return call([&] { *device = current_device; });
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= devices) return cudaErrorInvalidDevice;
  return call([&] { current_device = device; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return call([&] { *properties = {"emulated", memory_bytes}; });
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "an emulated failure"; }

cudaError_t cudaMalloc(void** memory, std::size_t size) {
  return call([&] {
    ++own_counts.synchronisations;
    *memory = gpus().arena.allocate(size, current_device);
    return *memory == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(gpus().mutex);
  block_on_everything();
  gpus().arena.free(memory);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, std::size_t size) {
  return call([&] {
    ++own_counts.synchronisations;
    std::vector<char> bytes(size, '\xFF');
    *memory = bytes.data();
    gpus().pinned[static_cast<char*>(*memory)] = std::move(bytes);
  });
}

cudaError_t cudaFreeHost(void* memory) {
  const std::lock_guard lock(gpus().mutex);
  block_on_everything();
  gpus().pinned.erase(static_cast<char*>(memory));
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* memory) {
  return call([&] {
    const Arena::Allocation* const found = gpus().arena.find(memory);
    *attributes = {cudaMemoryTypeUnregistered, -1};
    if (found != nullptr) *attributes = {cudaMemoryTypeDevice, found->device};
  });
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t size, cudaStream_t stream) {
  return call([&] { resolve(stream).queue->add([=] { std::memset(memory, value, size); }); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&] {
    const bool to_device = gpus().arena.find(to) != nullptr;
    const bool from_device = gpus().arena.find(from) != nullptr;
    if (to_device && !from_device) own_counts.bytes_to_device += size;
    if (from_device && !to_device) own_counts.bytes_to_host += size;
    Queue& queue = *resolve(stream).queue;
    queue.add([=] { std::memcpy(to, from, size); });
    if (!(to_device || is_pinned(to)) || !(from_device || is_pinned(from))) block_on(queue.end());
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&] { gpus().streams.insert(*stream = new CUstream_st{current_device}); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::lock_guard lock(gpus().mutex);
  reach(resolve(stream).queue->end());
  gpus().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] { block_on(resolve(stream).queue->end()); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call([&] { resolve(stream).queue->add_wait(event->mark); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call([&] { *event = new CUevent_st{current_device}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const std::lock_guard lock(gpus().mutex);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    if (resolve(stream).device != event->device) die("an event recorded on another device");
    *event = {event->device, resolve(stream).queue->end()};
  });
}

// Polling must succeed in the end, but it need not soon.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  constexpr int polls_in_vain = 8;
  return call([&] {
    if (++event->polls > polls_in_vain) reach(event->mark);
    return event->mark.is_reached() ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] { block_on(event->mark); });
}
