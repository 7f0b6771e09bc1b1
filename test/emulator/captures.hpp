#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <thread>

namespace emulator {

/// The graph captures in progress, and the rules that cudaThreadExchangeStreamCaptureMode
/// documents.
class Captures {
 public:
  static inline thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

  void begin(const CUstream_st& stream, cudaStreamCaptureMode mode) { active_[&stream] = {mode}; }
  /// Returns whether nothing has disturbed the capture.
  bool end(const CUstream_st& stream) { return !active_.extract(&stream).mapped().disturbed; }

  [[nodiscard]] bool is_capturing(const CUstream_st& stream) const {
    return active_.contains(&stream);
  }

  /// Notes a use of the stream, and returns whether it is capturing.
  bool disturb(const CUstream_st& stream) {
    const auto found = active_.find(&stream);
    return found != active_.end() && (found->second.disturbed = true);
  }

  /// Returns whether the calling thread may not allocate, free, poll or wait now. Trying that
  /// invalidates the captures that forbid it.
  bool prohibit_unsafe_call() {
    if (thread_mode == cudaStreamCaptureModeRelaxed) return false;
    bool prohibited = false;
    for (auto& [stream, capture] : active_) {
      const bool forbids = capture.thread == std::this_thread::get_id()
                               ? capture.mode != cudaStreamCaptureModeRelaxed
                               : capture.mode == cudaStreamCaptureModeGlobal &&
                                     thread_mode == cudaStreamCaptureModeGlobal;
      if (forbids) prohibited = capture.disturbed = true;
    }
    return prohibited;
  }

 private:
  struct Capture {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread = std::this_thread::get_id();
    bool disturbed = false;
  };

  std::map<const CUstream_st*, Capture> active_;
};

}  // namespace emulator
