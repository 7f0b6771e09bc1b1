#pragma once

#include "libgossip/comm/transport.hpp"

#include <gossip/transport.hpp>

#include <array>
#include <deque>
#include <map>

namespace gossip {

/// Sends the engine's messages through a public Transport. It never blocks, except in `await`, and
/// is not thread-safe.
///
/// Each message starts with a header of fixed size. A worker keeps several receives for headers
/// posted to each of its peers, so a header need not wait for a round trip. A short message, such
/// as a flag, travels inside its header. A longer one follows in chunks, straight into the
/// receiver's buffer.
class MessageQueue {
 public:
  struct Header {
    std::int64_t channel = 0;
    std::uint64_t size = 0;
    std::array<std::byte, 48> short_message{};
  };

  struct Operation {
    Route route;
    TransferBuffer buffer;
    std::size_t size = buffer.bytes.size();
    /// It is set once the header has been sent or has arrived.
    std::optional<Header> header{};
    std::size_t bytes_posted = 0;
    std::size_t bytes_arrived = 0;
    // A shared future keeps its exception after `get`, so ThreadSanitizer sees who frees it.
    std::deque<std::shared_future<void>> in_flight{};
    /// It is set once the operation has succeeded or failed.
    std::optional<double> end_time{};
    std::string error{};
  };

  /// A worker's last header to each peer has this channel.
  static constexpr int farewell_channel = -1;

  explicit MessageQueue(std::shared_ptr<Transport> transport);

  void add(std::shared_ptr<Operation> operation) { active_.push_back(std::move(operation)); }
  /// Posts what is ready and collects what has finished. A failed transfer ends its operation with
  /// an error, which matters only if that operation is awaited.
  void poll();
  /// Blocks briefly, or until the next transfer that the operation needs has finished.
  void await(const Operation& operation) const;

  /// Returns the unfinished operation that was added first, or null.
  [[nodiscard]] std::shared_ptr<Operation> oldest() const;
  /// Returns true if an operation is waiting for a GPU, or has one to notify.
  [[nodiscard]] bool involves_gpu() const;
  /// Counts the finished transfers with a peer. While the count grows, the peer is alive.
  [[nodiscard]] std::uint64_t transfers_with(int peer) const { return peers_[peer].transfers; }
  [[nodiscard]] bool has_left(int peer) const { return peers_[peer].has_left; }
  /// Posts the receives for a peer's headers, which an operation with that peer also does.
  void listen_to(int peer);

 private:
  struct Peer {
    std::deque<std::pair<Buffer, std::shared_future<void>>> expected_headers;
    /// These have arrived before their receive. The key is the channel.
    std::multimap<std::int64_t, Header> early_headers;
    std::uint64_t transfers = 0;
    bool has_left = false;
    std::string error;
  };

  void collect_headers(int peer);
  /// Returns false if a part of the operation is still to be posted.
  bool post_ready_parts(Operation& operation);
  void match_header(Operation& operation);
  void collect_transfers(Operation& operation);
  static void deliver_short_message(Operation& operation);

  std::shared_ptr<Transport> transport_;
  std::deque<Peer> peers_;
  std::vector<int> heard_peers_;
  std::vector<std::shared_ptr<Operation>> active_;  // They are in the order of posting.
};

}  // namespace gossip
