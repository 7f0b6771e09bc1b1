#pragma once

#include <mpi.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace gossip {

/// Finds the cause of a stalled wait by asking other ranks what they are doing. The awaited rank is
/// often healthy, and is itself waiting for another. This class is not thread-safe.
class StallInspector {
 public:
  struct State {
    /// The rank for which this one has been waiting for a while, or -1.
    int awaited = -1;
    /// Nonzero once this rank has finished its work, and only waits for the others to finish.
    int is_shutting_down = 0;
  };

  /// The rank at the end of a chain of waits.
  struct Cause {
    enum class Kind { silent, running, finished, deadlocked };

    Kind kind;
    int rank;
  };

  /// The inspector calls this between polls, and stops waiting for replies when it returns false.
  using KeepWaiting = std::function<bool()>;

  /// It uses the two tags of `comm` from `channel_limit` on.
  StallInspector(MPI_Comm comm, int rank, int size);

  /// Replies to other ranks' queries. It polls only every few milliseconds, so calls are cheap.
  void serve();

  /// Follows the chain of waits from `state.awaited`. Each rank has `seconds` to reply.
  Cause find_cause(double seconds, const KeepWaiting& keep_waiting);

  /// This rank's reply to a query.
  State state;

 private:
  /// Queries `ranks`, and returns the first that has not replied in time.
  std::optional<int> ask(std::span<const int> ranks, double seconds,
                         const KeepWaiting& keep_waiting);
  void receive_all();
  void send(int rank, int tag, const void* data, int bytes);

  MPI_Comm comm_;
  int rank_;
  double next_poll_ = 0;
  // There is one per rank, because MPI reads a reply after MPI_Isend has returned.
  std::vector<State> sent_;
  std::vector<std::optional<State>> answers_;
};

}  // namespace gossip
