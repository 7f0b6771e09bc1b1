#pragma once

#include "core/transfer_buffer.hpp"

#include <gossip/communicator.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gossip {

enum class Direction { send, receive };

/// Channel numbers are below this. MPI guarantees only 32768 tags, and its transport needs two.
constexpr int channel_limit = 32766;

/// Messages on one route are matched in the order in which they were posted.
struct Route {
  Direction direction = Direction::send;
  int peer = 0;
  int channel = 0;

  friend bool operator==(const Route&, const Route&) = default;
};

/// Describes a wait, for the error message if it times out.
struct Purpose {
  const char* activity = "";
  std::int64_t round = -1;
  /// The time for which the peer has already been silent. It counts toward the timeout.
  double silent_seconds = 0;
};

/// Returns a phrase such as "gossip round 12".
std::string to_string(const Purpose& purpose);

/// Returns the time on the monotonic wall clock.
double steady_seconds();

/// A worker's rank in its communicator, and among the workers on its machine.
struct Placement {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
};

/// The engine's view of a transport: non-blocking messages between workers, with timeouts, ready
/// events and failures handled. MPI and the simulator implement it, and TransportAdapter builds it
/// on a public Transport.
///
/// After a PeerError the transport is unusable, and every call throws; only after a WorkerFailure
/// can `shrink` repair it. A worker keeps its rank in the transport when others fail.
class ManagedTransport {
 public:
  using Handle = std::size_t;

  virtual ~ManagedTransport() = default;

  [[nodiscard]] virtual Placement placement() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string host(int rank) const = 0;
  [[nodiscard]] virtual bool is_on_this_host(int rank) const = 0;

  /// Starts a transfer. A send may not finish until its receive is posted.
  virtual Handle post(const Route& route, TransferBuffer buffer) = 0;
  virtual bool is_done(Handle handle) = 0;
  /// Returns the sender of a message on that channel for which no receive is posted, if any.
  virtual std::optional<int> probe(int channel) = 0;
  /// Blocks until the transfer has finished, and returns the number of bytes transferred.
  virtual std::size_t wait(Handle handle, const Purpose& purpose) = 0;
  /// Returns the time at which a finished transfer ended, on the clock of `now`.
  virtual double end_time(Handle handle) = 0;
  /// Frees the handle. An unfinished transfer continues, and keeps its buffer until it finishes.
  virtual void release(Handle handle) noexcept = 0;

  virtual void progress() = 0;
  [[nodiscard]] virtual bool progresses_in_background() const = 0;
  /// Returns the value for `Diagnosis::thread_level`.
  [[nodiscard]] virtual int thread_level() const { return -1; }
  [[nodiscard]] bool is_mpi() const { return thread_level() >= 0; }
  /// Returns true if buffers may be in CUDA memory. `forced` is `Options::force_cuda_aware_mpi`.
  [[nodiscard]] virtual bool takes_device_memory(bool /*forced*/) const { return false; }
  /// Returns true if a receiver must know each message's sender and length in advance.
  [[nodiscard]] virtual bool needs_expected_messages() const { return false; }
  /// Returns true if two workers that exchange messages should post their receives first.
  [[nodiscard]] virtual bool prefers_receives_first() const { return false; }
  /// Returns true if the workers are processes that may read each other's memory on one host.
  [[nodiscard]] virtual bool allows_shared_memory() const { return false; }
  /// Waits as `wait` does, for something that `peer` does in shared memory.
  virtual void wait_until(const std::function<bool()>& condition, int peer, const Purpose& purpose);
  virtual void set_timeout(double seconds) = 0;
  [[nodiscard]] virtual double timeout() const = 0;
  [[nodiscard]] virtual double now() const;
  virtual void spend(double seconds);
  /// Lets time pass and other workers run, between the steps of a worker that only polls.
  virtual void pause(double seconds) { spend(seconds); }

  // These are the operations of MPI's fault tolerance (ULFM). Recovery drives them.

  [[nodiscard]] virtual bool is_fault_tolerant() const = 0;
  /// Makes a failed peer cause a WorkerFailure from now on. Throws an InputError that names the
  /// remedy if this transport cannot continue after one. Returns a warning, or an empty string.
  virtual std::string tolerate_failures() = 0;
  /// Is called as a step begins. Throws if this worker already knows of a failure.
  virtual void begin_step(std::int64_t step) = 0;
  /// Makes every unfinished and every later transfer throw a WorkerFailure, on all workers.
  virtual void revoke() = 0;
  /// Collective. Returns true if all surviving workers have passed true. They all get the same
  /// result, even if some fail during the call.
  virtual bool agree(bool vote) = 0;
  /// Collective. Drops all transfers, and connects the surviving workers again. Returns the ranks
  /// that this has excluded, which are the same on all of them.
  virtual std::vector<int> shrink() = 0;

  /// The number of shrinks so far. A handle is valid only in the generation that returned it.
  int generation = 0;
  /// While this is true, channels refuse new transfers with a WorkerFailure. See Recovery.
  bool is_suspended = false;

  std::function<void(const Activity&)> observer;
  /// The total over all channels.
  std::uint64_t bits_sent = 0;
  /// The latest channel number that any communicator on this transport has taken.
  int last_channel = 2;
  /// True during a `ShutdownScope`.
  bool is_shutting_down = false;
};

/// Marks the waits of a worker that has finished its work. Others may still be busy, as when rank 0
/// exports the model, so these waits outlast the timeout while the awaited worker's process runs.
class ShutdownScope {
 public:
  explicit ShutdownScope(ManagedTransport& transport, bool enabled = true)
      : flag_(transport.is_shutting_down), before_(std::exchange(flag_, enabled)) {}
  ShutdownScope(const ShutdownScope&) = delete;
  ShutdownScope& operator=(const ShutdownScope&) = delete;
  ~ShutdownScope() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

/// A send or receive in flight. Destroying it releases the handle, but does not cancel the
/// transfer.
class Transfer {
 public:
  Transfer() = default;
  Transfer(std::shared_ptr<ManagedTransport> transport, ManagedTransport::Handle handle)
      : transport_(std::move(transport)), handle_(handle), generation_(transport_->generation) {}
  Transfer(Transfer&&) noexcept = default;
  Transfer& operator=(Transfer&& other) noexcept {
    std::swap(transport_, other.transport_);
    std::swap(handle_, other.handle_);
    std::swap(generation_, other.generation_);
    std::swap(polled_since_, other.polled_since_);
    std::swap(activity_, other.activity_);
    return *this;
  }
  ~Transfer() {
    if (transport_ && !was_dropped()) transport_->release(handle_);
  }

  [[nodiscard]] bool is_done() const { return !transport_ || transport_->is_done(handle()); }

 private:
  friend class Channel;

  [[nodiscard]] bool was_dropped() const { return generation_ != transport_->generation; }
  /// Throws a WorkerFailure if a shrink has dropped the transfer.
  [[nodiscard]] ManagedTransport::Handle handle() const;

  std::shared_ptr<ManagedTransport> transport_;
  ManagedTransport::Handle handle_ = 0;
  int generation_ = 0;
  std::optional<double> polled_since_;
  Activity activity_;  // It is filled in only while the transport has an observer.
};

/// The workers of a communicator. It shares this object with its channels, so all of them follow
/// when failed workers are removed.
struct Group {
  /// Returns the group of the workers with these ranks in the transport, which include its own.
  static Group of(std::vector<int> members, const ManagedTransport& transport);

  [[nodiscard]] int transport_rank(int rank) const {
    return members.empty() ? rank : members.at(rank);
  }
  /// Returns nothing if that worker is not in the group.
  [[nodiscard]] std::optional<int> rank_of(int transport_rank) const;

  Placement placement;
  /// It maps the group's ranks to the transport's, and is empty while the two are the same.
  std::vector<int> members{};
};

/// An ordered stream of messages that never match those of another channel. All traffic goes
/// through a channel, so this is where bits are counted.
class Channel {
 public:
  Channel(std::shared_ptr<ManagedTransport> transport, int id, std::shared_ptr<const Group> group)
      : transport_(std::move(transport)), id_(id), group_(std::move(group)) {}

  /// See `TransferBuffer::large_chunks`. All workers on the channel must choose the same.
  void set_large_chunks(bool large) { large_chunks_ = large; }

  [[nodiscard]] Transfer send(int peer, TransferBuffer buffer);
  [[nodiscard]] Transfer receive(int peer, TransferBuffer buffer);
  /// Calls both functions, in the order that suits the transport. In the other order, the two
  /// directions of a TCP link would take turns.
  void post_both(const auto& post_sends, const auto& post_receives) const {
    const bool receives_first = transport_->prefers_receives_first();
    if (receives_first) post_receives();
    post_sends();
    if (!receives_first) post_receives();
  }
  /// Returns the sender of a message for which no receive is posted, if there is one.
  [[nodiscard]] std::optional<int> probe();
  /// Waits for the transfer, empties it, and returns the number of bytes transferred. An empty
  /// transfer returns 0 at once.
  std::size_t wait(Transfer& transfer, const Purpose& purpose);
  /// Returns true if the transfer has finished. After the timeout it throws as `wait` would.
  bool poll(Transfer& transfer, Purpose purpose);
  /// See `ManagedTransport::wait_until`.
  void wait_until(const std::function<bool()>& condition, int peer, const Purpose& purpose);

  [[nodiscard]] std::uint64_t bits_sent() const { return bits_sent_; }
  [[nodiscard]] double seconds_waited() const { return seconds_waited_; }

 private:
  Transfer post(Direction direction, int peer, TransferBuffer buffer);

  std::shared_ptr<ManagedTransport> transport_;
  int id_;
  std::shared_ptr<const Group> group_;
  bool large_chunks_ = false;
  std::uint64_t bits_sent_ = 0;
  double seconds_waited_ = 0;
};

}  // namespace gossip
