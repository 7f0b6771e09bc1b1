#pragma once

#include <gossip/experimental/archive.hpp>
#include <gossip/experimental/message.hpp>
#include <gossip/schedule.hpp>

#include <optional>
#include <span>
#include <vector>

namespace gossip {

class Backend;
class Channel;
class Transfer;
struct Purpose;

/// What one peer sent in a round.
struct PeerMessage {
  int peer = 0;
  /// The mixing weight W[j,i], where j is this worker and i is the peer.
  double weight = 0;
  double header = 0;
  Message message;
};

/// The non-blocking transfers of one gossip round. A message, and optionally a number as its
/// header, goes to each out-neighbour, and one arrives from each in-neighbour. The round keeps its
/// own number and weights, so it can finish after the graph has changed.
class Exchange {
 public:
  /// An algorithm gets one from `Context::make_exchange`.
  Exchange(Backend& backend, Channel& channel);
  Exchange(Exchange&&) noexcept;
  Exchange& operator=(Exchange&&) noexcept;
  ~Exchange();

  /// Starts a round, with one message for all out-neighbours or one for each. The messages must not
  /// change until `wait_all`, and every pass that reads the previous round must have been run.
  void start(const Neighbourhood& neighbours, std::span<const Message> messages,
             std::optional<double> header = std::nullopt);

  [[nodiscard]] bool in_flight() const { return in_flight_; }
  [[nodiscard]] std::int64_t round() const { return round_; }
  /// Returns W[j,j], the share of its value that this worker keeps in the round.
  [[nodiscard]] double self_weight() const { return neighbours_.keep; }

  /// Returns true if all the peers' messages have arrived.
  bool has_received();
  /// Returns true if all transfers have finished, the sends included.
  bool is_done();
  /// Waits for the peers' messages, and returns them in order of peer. It may be called again. The
  /// result is empty if no round is in flight.
  std::span<const PeerMessage> receive();
  /// Does the same, and also waits for the sends.
  std::span<const PeerMessage> wait_all();
  /// Ends the round. The received messages stay valid until the next one starts.
  void close() { in_flight_ = false; }
  /// After `wait_all`: gives the received messages' memory back to the back end.
  void recycle();

  /// Saves or loads a round whose transfers have finished. `sent` is this worker's message.
  void persist(Archive& archive, const std::string& prefix, Message& sent);

 private:
  struct Incoming;

  /// Prepares to receive messages of the same round and codec as `sent`.
  void open(const Message& sent);
  /// Exchanges only the headers, which tell that messages of that size are in shared memory.
  void post_announcements(std::size_t bytes);
  void post_sends(std::span<const Message> messages, bool with_header);
  void post_receives(bool with_header);
  [[nodiscard]] Purpose purpose() const;

  Backend* backend_;
  Channel* channel_;
  Neighbourhood neighbours_;
  std::int64_t round_ = 0;
  bool in_flight_ = false;
  bool has_waited_ = true;
  Buffer header_ = Buffer::on_host(sizeof(double));
  std::vector<Transfer> sends_;
  // These two only grow, so that their buffers are reused.
  std::vector<Incoming> incoming_;
  std::vector<PeerMessage> received_;
};

}  // namespace gossip
