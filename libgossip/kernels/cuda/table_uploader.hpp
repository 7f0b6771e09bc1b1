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
  /// The memory must outlive this object. Copies run on that memory's stream.
  explicit TableUploader(const StreamMemory& memory) : memory_(memory) {}

  /// Queues the copy. `from` may change as soon as this returns.
  void upload(const Buffer& to, std::span<const std::byte> from) {
    auto slot = std::find_if(slots_.begin(), slots_.end(), [&](const Slot& each) {
      return from.size() <= each.pinned.size() && each.copied.has_fired();
    });
    if (slot == slots_.end())
      slot = slots_.insert(slot, {memory_.allocate_pinned(from.size()), {}});
    std::copy(from.begin(), from.end(), slot->pinned.data());
    copy_async(to.data(), slot->pinned.data(), from.size(), memory_.stream());
    slot->copied.record(memory_.stream());
  }

 private:
  struct Slot {
    Buffer pinned;
    Event copied;
  };

  const StreamMemory& memory_;
  std::vector<Slot> slots_;
};

}  // namespace gossip::cuda
