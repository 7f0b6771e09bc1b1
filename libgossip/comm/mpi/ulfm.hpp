// Open MPI 5's fault tolerance, User-Level Failure Mitigation. These compile with any MPI, but only
// the queries may be called unless `is_on` is true.
#pragma once

#include <mpi.h>

#include <atomic>
#include <optional>

namespace gossip::ulfm {

/// Returns true if the linked MPI has fault tolerance, and mpirun has turned it on.
bool is_on();
/// Returns the seconds after which the failure detector excludes a silent rank, if it is running.
std::optional<double> detector_timeout();

/// Returns true if the communicator has been revoked, or one of its ranks is known to have failed.
bool is_broken(MPI_Comm comm);
void revoke(MPI_Comm comm);
/// Collective. Starts to replace `vote` with the bitwise AND of the surviving ranks' votes.
MPI_Request start_agreement(MPI_Comm comm, int& vote);
/// Collective. Returns a communicator of the surviving ranks, in the same order. It has no timeout.
MPI_Comm shrink(MPI_Comm comm);
/// Lets MPI send and receive heartbeats, which it does only inside a call.
void progress_heartbeats();

/// Tells a process that it has been frozen for so long that the others may have excluded it. It
/// must then stop calling MPI: its own detector would soon report healthy ranks as failed.
class FreezeDetector {
 public:
  /// Returns true, from then on, once two calls have been too far apart. Any thread may call it,
  /// and one must do so several times per second.
  bool check();

 private:
  std::optional<double> timeout_ = is_on() ? detector_timeout() : std::nullopt;
  std::atomic<double> last_check_ = 0;
  std::atomic<bool> was_frozen_ = false;
};

}  // namespace gossip::ulfm
