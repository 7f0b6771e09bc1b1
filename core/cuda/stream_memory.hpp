#pragma once

#include <gossip/allocator.hpp>

#include <memory>

namespace gossip::cuda {

/// Allocates memory for the work on one stream, and frees it only after the work queued there.
///
/// The stream must outlive this object, but the buffers may outlive both. Their last owner could
/// then use them on any stream, so freeing such a buffer waits for the whole device.
class StreamMemory {
 public:
  StreamMemory(Device device, Stream stream, Allocator allocator = {});
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory();

  [[nodiscard]] Stream stream() const { return stream_; }

  /// Returns device memory that is zeroed in stream order, from the allocator if there is one.
  [[nodiscard]] Buffer allocate(std::size_t size) const;
  /// Returns page-locked host memory, which is not zeroed.
  [[nodiscard]] Buffer allocate_pinned(std::size_t size) const;

 private:
  class Releaser;

  Device device_;
  Stream stream_;
  Allocator allocator_;
  std::shared_ptr<Releaser> releaser_;
};

}  // namespace gossip::cuda
