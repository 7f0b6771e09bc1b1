#pragma once

#include "core/parcel.hpp"

#include <gossip/cuda.hpp>

#include <span>
#include <vector>

namespace gossip::cuda {

/// Takes bytes between the device and the transport without making the caller wait. Copies run on
/// a stream of their own, ordered against the caller's by events, through pooled pinned buffers.
/// They go chunk by chunk, so that copying and sending overlap.
class Courier {
 public:
  /// With `direct`, the transport gets device memory, and nothing is copied.
  Courier(Device device, Stream compute, bool direct);

  // As the back end's.
  Parcel outbound(const Buffer& bytes);
  Parcel inbound(const Buffer& bytes);
  void land(const Parcel& parcel) const;

  /// Queues a copy of a small table on the caller's stream. `from` may change at once.
  void upload(const Buffer& to, std::span<const std::byte> from);

 private:
  struct Streams {
    Device device;
    Stream compute;
    std::shared_ptr<CUstream_st> copy;
  };

  class Fence;
  class Outbox;
  class Inbox;

  struct UploadSlot {
    Buffer pinned;
    Event copied;
  };

  template <class Box>
  Parcel ship(std::vector<std::shared_ptr<Box>>& pool, const Buffer& bytes);

  Streams streams_;
  bool direct_;
  std::vector<std::shared_ptr<Fence>> fences_;
  std::vector<std::shared_ptr<Outbox>> outboxes_;
  std::vector<std::shared_ptr<Inbox>> inboxes_;
  std::vector<UploadSlot> upload_slots_;
};

}  // namespace gossip::cuda
