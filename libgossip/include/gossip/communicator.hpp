#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace gossip {

enum class Reduction { sum, min, max };

/// The number of seconds that a wait for a peer may go without progress. See `set_timeout`.
constexpr double default_timeout = 300;

/// A span of a worker's time, as `Communicator::observe` reports it. Times are those of
/// `Communicator::now`. On a GPU, "encode" and "update" cover only the time to queue the work.
struct Activity {
  /// "encode" is a pass that produces a message, and "update" is any other pass. "send" and
  /// "receive" are a gossip round's transfers, and "collective" is any other transfer. "wait" is
  /// time spent blocked on a transfer.
  const char* name = "";
  double start = 0;
  double end = 0;
  /// For a transfer, the peer's rank in the parent of all split groups, and the message size.
  int peer = -1;
  std::size_t bytes = 0;
};

/// One worker's handle on a group of workers, over MPI, over a Transport or in the simulator.
/// Copies refer to the same group. Use it, and everything built on it, from one thread at a time.
///
/// Every worker must call the functions marked collective, in the same order. The others do not
/// communicate. Collectives work on host memory, and their results are bitwise identical on every
/// worker and transport. They throw a PeerError if a peer fails or exceeds the timeout, after which
/// the communicator is unusable.
///
/// That changes once an optimizer with `on_failure = "continue"` has been made. A collective is
/// then repeated by the surviving workers, and `rank` and `size` change in the same call on all of
/// them. Only `start_gather`, and the collectives of a group that lacks some workers, are not
/// repeated: they throw a WorkerFailure, unless they are inside `retry_on_failure`.
class Communicator {
 public:
  struct State;
  using NamedValues = std::vector<std::pair<std::string, std::string>>;

  /// Returns the group of all ranks of the MPI job. If MPI is not running, this starts it and
  /// finalizes it at exit. The first call is collective; later calls return the same group. In a
  /// build without MPI the group is this process alone.
  ///
  /// Throws an InputError if the launcher does not match the MPI library, a PeerError if the other
  /// ranks do not start in time, and an Error in a forked child or after MPI_Finalize.
  static Communicator world();

  explicit Communicator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Returns this worker's rank, from 0 to `size() - 1`.
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// These return the rank and the size among the group's workers on this machine.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] int local_size() const;
  /// Returns the name of the machine on which `rank` runs. The rank must be in the group.
  [[nodiscard]] std::string host(int rank) const;
  /// Returns the rank that this group's worker `rank` had when the job started. Unlike `rank`, it
  /// does not change when workers fail.
  [[nodiscard]] int initial_rank(int rank) const;
  /// Returns the rank in this group of the worker with that initial rank, or nothing if it has
  /// failed or is not a member.
  [[nodiscard]] std::optional<int> current_rank(int initial) const;
  /// Returns "simulated", the name and version of the MPI library, or `Transport::name`.
  [[nodiscard]] std::string transport() const;

  /// Sets how long this worker waits for a silent peer before it throws a PeerError. The simulator
  /// ignores it. Throws an InputError unless `seconds` is above 0.
  void set_timeout(double seconds);
  /// Returns the seconds since a fixed moment. In a simulation with a `Network` the clock is
  /// virtual.
  [[nodiscard]] double now() const;
  /// Stands in for a computation: it advances the virtual clock, or sleeps if there is none. Throws
  /// an InputError if `seconds` is negative.
  void spend(double seconds);
  /// Returns the total number of bits that this worker has handed to the transport, including
  /// collectives and control messages.
  [[nodiscard]] std::uint64_t bits_sent() const;

  /// Sets a callback that receives this worker's activities, on the worker's own thread. A transfer
  /// is reported once the worker has waited for it. The callback also covers the groups that
  /// `split` creates. An empty function removes it.
  void observe(std::function<void(const Activity&)> observer);

  /// Collective. Returns once all workers have called it.
  void barrier();

  /// Collective. Overwrites `values` with those of `root`. All workers must pass the same number of
  /// values, but a string is resized. Throws an InputError if `root` is not in the group, and a
  /// PeerError on all workers if they continue after the failure of `root`.
  template <class T>
  void broadcast(std::span<T> values, int root = 0) {
    static_assert(std::is_trivially_copyable_v<T>);
    broadcast_bytes(std::as_writable_bytes(values), root);
  }
  void broadcast(std::string& text, int root = 0);

  /// Collective. Replaces each value with its sum, minimum or maximum over the workers. All must
  /// pass the same number of values. The overload for one value returns the result.
  template <class T>
  void all_reduce(std::span<T> values, Reduction reduction = Reduction::sum) {
    static_assert(std::is_arithmetic_v<T>);
    all_reduce_bytes(std::as_writable_bytes(values),
                     [reduction](std::span<std::byte> total, const std::byte* other) {
                       T* const a = reinterpret_cast<T*>(total.data());
                       const T* const b = reinterpret_cast<const T*>(other);
                       for (std::size_t i = 0; i < total.size() / sizeof(T); ++i) {
                         a[i] = reduction == Reduction::sum   ? static_cast<T>(a[i] + b[i])
                                : reduction == Reduction::min ? std::min(a[i], b[i])
                                                              : std::max(a[i], b[i]);
                       }
                     });
  }
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  [[nodiscard]] T all_reduce(T value, Reduction reduction = Reduction::sum) {
    all_reduce(std::span(&value, 1), reduction);
    return value;
  }

  /// Collective, but non-blocking. Calling the returned function waits for the gather, and returns
  /// all workers' values in rank order on rank 0, and an empty vector elsewhere. All workers must
  /// pass the same number of values.
  template <class T>
  [[nodiscard]] std::function<std::vector<T>()> start_gather(std::span<const T> values) {
    static_assert(std::is_trivially_copyable_v<T>);
    return [finish = start_gather_bytes(std::as_bytes(values))] {
      const std::span<const std::byte> bytes = finish();
      std::vector<T> all(bytes.size() / sizeof(T));
      std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(all.data()));
      return all;
    };
  }

  /// Collective. Returns all workers' values in rank order. All must pass the same number of
  /// values.
  template <class T>
  [[nodiscard]] std::vector<std::remove_const_t<T>> all_gather(std::span<T> values) {
    std::vector<std::remove_const_t<T>> all;
    retry_on_failure([&] {
      all = start_gather<std::remove_const_t<T>>(values)();
      all.resize(values.size() * size());
      broadcast(std::span(all));
    });
    return all;
  }
  template <class T>
  [[nodiscard]] std::vector<T> all_gather(const T& value) {
    return all_gather(std::span(&value, 1));
  }

  /// Collective. Returns the group of the workers that pass the same `color`, ordered by `key` and
  /// then by their rank here. It shares this communicator's timeout and its count of bits.
  [[nodiscard]] Communicator split(int color, int key = 0);

  /// Collective. Runs `work`, which must not communicate. If it throws on any worker, all workers
  /// throw the message of the lowest such rank, so that none is left waiting. An InputError stays
  /// an InputError, and any other exception becomes an Error.
  void propagate_errors(const std::function<void()>& work);

  /// Collective. Compares each worker's values with rank 0's. If any differ, all workers throw an
  /// InputError that names the first difference.
  void require_agreement(const NamedValues& values);

  /// Collective. Makes one collective of `work`, which may call others and may depend on the rank
  /// and the size. If a worker fails, all survivors run it again from the start, even those on
  /// which it had returned. So it must be repeatable, must not take a step or collect flags, and
  /// must let a WorkerFailure pass. In a job that stops on a failure it is simply called.
  void retry_on_failure(const std::function<void()>& work);
  /// Does the same for a broadcast, and passes `work` the rank that `root` has in each attempt. All
  /// throw an InputError if there is no such rank, and a PeerError if that worker fails.
  void retry_on_failure(int root, const std::function<void(int root)>& work);

  /// This is internal to the library.
  [[nodiscard]] State& state() const { return *state_; }

  // Names from release 0.1.
  using Facts = NamedValues;
  void together(const std::function<void()>& work) { propagate_errors(work); }

 private:
  using Combine = std::function<void(std::span<std::byte> total, const std::byte* other)>;

  void broadcast_bytes(std::span<std::byte> bytes, int root);
  void all_reduce_bytes(std::span<std::byte> bytes, const Combine& combine);
  std::function<std::span<const std::byte>()> start_gather_bytes(std::span<const std::byte> bytes);

  std::shared_ptr<State> state_;
};

}  // namespace gossip
