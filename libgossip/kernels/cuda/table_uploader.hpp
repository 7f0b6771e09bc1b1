#pragma once

#include "core/cuda/stream_memory.hpp"

#include <gossip/cuda.hpp>

#include <algorithm>
#include <span>
#include <vector>

namespace gossip::cuda {

/// Copies small tables to the device through reusable pinned buffers, so the host does not wait.
class TableUploader {
 public:
  /// The memory must be that of `stream`, and outlive this object.
  TableUploader(const StreamMemory& memory, Stream stream) : memory_(memory), stream_(stream) {}

  /// Queues the copy. `from` may change as soon as this returns.
  void upload(const Buffer& to, std::span<const std::byte> from) {
    auto slot = std::find_if(slots_.begin(), slots_.end(), [&](const Slot& each) {
      return from.size() <= each.pinned.size() && each.copied.has_fired();
    });
    if (slot == slots_.end())
      slot = slots_.insert(slot, {memory_.allocate_pinned(from.size()), {}});
    std::copy(from.begin(), from.end(), slot->pinned.data());
    copy_async(to.data(), slot->pinned.data(), from.size(), stream_);
    slot->copied.record(stream_);
  }

 private:
  struct Slot {
    Buffer pinned;
    Event copied;
  };

  const StreamMemory& memory_;
  Stream stream_;
  std::vector<Slot> slots_;
};

}  // namespace gossip::cuda
