#pragma once

#include "libgossip/comm/slots.hpp"
#include "libgossip/comm/transport.hpp"

#include <mpi.h>

#include <cstdint>
#include <vector>

namespace gossip {

/// Throws a PeerError with MPI's own text unless `code` is MPI_SUCCESS.
void check_mpi(int code, const char* call);

/// Returns the status of a message with that tag for which no receive is posted, if there is one.
std::optional<MPI_Status> probe_mpi(MPI_Comm comm, int tag);

/// Sends and receives buffers through MPI in chunks, with a bounded number of chunks in flight per
/// transfer. It never blocks and is not thread-safe. Destroying it frees the buffers, so all
/// transfers must have finished by then.
class TransferQueue {
 public:
  using Handle = ManagedTransport::Handle;

  struct Operation {
    Route route;
    TransferBuffer buffer;
    std::size_t chunk_bytes = 0;
    std::size_t chunks = 0;
    std::size_t started = 0;
    std::size_t ended = 0;          // All chunks before this one have finished.
    std::uint64_t ended_later = 0;  // Bit i is set if chunk `ended + i` has finished.
    std::size_t transferred = 0;
    bool released = false;
    double end_time = 0;

    [[nodiscard]] bool is_done() const { return ended == chunks; }
  };

  struct Peer {
    int mpi_rank = MPI_PROC_NULL;
    bool is_local = false;
  };

  /// `peers` has an entry for each of the transport's ranks.
  TransferQueue(MPI_Comm comm, std::vector<Peer> peers);

  /// Makes the later transfers fit for a job that continues after a failure.
  void tolerate_failures() { tolerates_failures_ = true; }
  /// Ends the use of this queue, once its communicator has been revoked. Returns the buffers that
  /// MPI may still access, as it does if one of the `lost` ranks wakes up.
  std::vector<TransferBuffer> abandon(const std::vector<int>& lost);

  Handle post(const Route& route, TransferBuffer buffer);
  /// Starts the chunks that are ready and collects the finished ones. Returns true if any finished.
  bool poll();
  void release(Handle handle);

  /// Returns the unfinished transfer that was posted first, if there is one. With `gpu_only` it
  /// considers only transfers that have a ready event.
  [[nodiscard]] std::optional<Handle> oldest(bool gpu_only = false) const;
  [[nodiscard]] const Operation& at(Handle handle) const { return operations_[handle]; }
  [[nodiscard]] bool is_done(Handle handle) const { return at(handle).is_done(); }
  [[nodiscard]] int mpi_rank(int peer) const { return peers_[peer].mpi_rank; }
  /// Counts the finished chunks to and from a peer. While the count grows, the peer is alive.
  [[nodiscard]] std::uint64_t chunks_exchanged(int peer) const { return chunks_exchanged_[peer]; }

 private:
  struct Chunk {
    Handle operation;
    std::size_t number;
  };

  void start_chunks();
  [[nodiscard]] bool is_at_send_limit(const Route& route) const;
  bool start_next_chunk(Handle handle);
  void start_request(const Route& route, std::byte* data, int count, MPI_Request& request) const;
  void end_chunk(const Chunk& chunk, const MPI_Status& status);
  void retire();

  MPI_Comm comm_;
  std::vector<Peer> peers_;
  bool tolerates_failures_ = false;
  std::vector<std::uint64_t> chunks_exchanged_;
  Slots<Operation> operations_;
  std::vector<Handle> active_;  // They are in the order of posting.
  std::vector<Route> blocked_routes_;

  std::vector<MPI_Request> requests_;
  std::vector<Chunk> chunks_;  // `chunks_[i]` belongs to `requests_[i]`.
  std::vector<int> ended_;
  std::vector<MPI_Status> statuses_;
};

}  // namespace gossip
