#pragma once

#include "libgossip/comm/transport.hpp"

#include <gossip/schedule.hpp>

#include <array>
#include <atomic>

namespace gossip {

/// Lets the workers of one host read each other's messages in place, so that nobody copies them. It
/// is MPI's shared window, except that its creation has a deadline and its destruction is local.
///
/// Each worker has two slots, which its messages take in turns. All workers publish the same number
/// of messages. Its one rule: when a worker publishes a message, it has finished reading the peers'
/// earlier ones. So a slot is free once its readers have published their next message.
class SharedWindow {
 public:
  /// Collective. Returns null unless all workers have `wanted` it, and can map each other's memory.
  static std::shared_ptr<SharedWindow> create(Communicator workers, std::size_t message_bytes,
                                              bool wanted);
  /// `segments` has each worker's memory.
  SharedWindow(std::vector<Buffer> segments, int rank, std::size_t message_bytes);

  /// Returns the memory for this worker's next message, once its last readers have finished.
  Buffer acquire(Channel& channel, const Purpose& purpose);
  /// Call this when the message is complete, and before telling its readers so.
  void publish(std::span<const Share> readers);
  /// Returns the peer's counterpart of the message that this worker has published last. It may be
  /// read once the peer has announced it.
  [[nodiscard]] Buffer message_of(int peer) const { return slot_of(peer, published_ - 1); }

 private:
  [[nodiscard]] Buffer slot_of(int worker, std::uint64_t message) const;
  [[nodiscard]] std::atomic_ref<std::uint64_t> published_by(int worker) const;

  std::vector<Buffer> segments_;
  int rank_;
  std::size_t message_bytes_;
  std::uint64_t published_ = 0;
  std::array<std::vector<Share>, 2> readers_;
};

}  // namespace gossip
