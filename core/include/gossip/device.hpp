#pragma once

#include <string>
#include <string_view>

#ifdef __CUDACC__
#define GOSSIP_HOST_DEVICE __host__ __device__
#else
#define GOSSIP_HOST_DEVICE
#endif

struct CUstream_st;  // NOLINT(*-identifier-naming): CUDA's own

namespace gossip {

/// A `cudaStream_t`. Null is the default stream.
using Stream = CUstream_st*;

/// Where memory lives.
struct Device {
  enum class Kind { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }

  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu" or "cuda:1".
std::string to_string(Device device);

struct CudaDevices {
  int count = 0;
  /// If there are none: the cause and the remedy.
  std::string why_none;
};

/// Safe to call without a driver, and in a build without CUDA.
CudaDevices find_cuda_devices();

/// Resolves "auto", "cpu" or "cuda" for a worker: it takes the GPU of its local rank, and workers
/// share GPUs if there are too few. Throws an InputError if "cuda" cannot be had.
Device choose_device(std::string_view name, int local_rank);

}  // namespace gossip
