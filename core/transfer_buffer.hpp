#pragma once

#include <gossip/buffer.hpp>

#include <cstddef>
#include <memory>

namespace gossip {

/// Orders a transfer with the work on a device. The transport may call it from any thread, but one
/// call at a time. No call may block.
class ReadyEvent {
 public:
  virtual ~ReadyEvent() = default;

  /// Returns the device whose work it waits for.
  [[nodiscard]] virtual Device device() const { return Device::cpu(); }
  /// Returns true once the transport may access the first `bytes` bytes.
  virtual bool is_ready(std::size_t bytes) = 0;
  /// The transport calls this when it has received the first `bytes` bytes.
  virtual void arrived(std::size_t /*bytes*/) {}
};

/// The memory that a transport sends from or receives into.
struct TransferBuffer {
  Buffer bytes;
  std::shared_ptr<ReadyEvent> ready_event{};
  /// The size of the receiver's buffer, if the message that is sent is shorter.
  std::size_t room = 0;
  /// If true, the transfer uses the large chunks that suit CUDA-aware MPI. Both ends must agree.
  bool large_chunks = false;
  /// The size of a message that this one announces, and that the receiver reads in shared memory.
  std::size_t announced_bytes = 0;
};

}  // namespace gossip
