#include "libgossip/comm/mpi/ulfm.hpp"

#include "libgossip/comm/mpi/transfer_queue.hpp"

#include <gossip/launcher.hpp>
#include <gossip/util/text.hpp>

#include <cstdlib>

// These weak symbols are null with an MPI that lacks the extension.
// NOLINTBEGIN(readability-*)
extern "C" {
[[gnu::weak]] int MPIX_Comm_revoke(MPI_Comm comm);
[[gnu::weak]] int MPIX_Comm_is_revoked(MPI_Comm comm, int* flag);
[[gnu::weak]] int MPIX_Comm_get_failed(MPI_Comm comm, MPI_Group* failed);
[[gnu::weak]] int MPIX_Comm_iagree(MPI_Comm comm, int* flag, MPI_Request* request);
[[gnu::weak]] int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm* shrunk);
}
// NOLINTEND(readability-*)

namespace gossip {
namespace {

/// mpirun passes Open MPI's parameters to the ranks in their environment.
std::string mca_parameter(const std::string& name) {
  const char* const text = std::getenv(("OMPI_MCA_" + name).c_str());
  return lower_case(text != nullptr ? text : "");
}

bool mca_switch(const std::string& name) {
  const std::string text = mca_parameter(name);
  return text == "1" || text == "true" || text == "yes" || text == "enabled";
}

}  // namespace

// MPICH has some of these functions too, but its launcher does not let a job outlive a rank.
bool mpi_has_fault_tolerance() {
  return MPIX_Comm_iagree != nullptr && mpi_library().starts_with("Open MPI");
}

bool ulfm::is_on() { return mca_switch("mpi_ft_enable") && mpi_has_fault_tolerance(); }

std::optional<double> ulfm::detector_timeout() {
  if (!mca_switch("mpi_ft_detector")) return std::nullopt;
  const double open_mpi_default = mca_switch("mpi_ft_detector_thread") ? 1 : 10;
  return parse_number(mca_parameter("mpi_ft_detector_timeout")).value_or(open_mpi_default);
}

bool ulfm::is_broken(MPI_Comm comm) {
  int is_revoked = 0;
  int failures = 0;
  MPIX_Comm_is_revoked(comm, &is_revoked);
  if (MPI_Group failed = MPI_GROUP_NULL; MPIX_Comm_get_failed(comm, &failed) == MPI_SUCCESS) {
    MPI_Group_size(failed, &failures);
    MPI_Group_free(&failed);
  }
  return is_revoked != 0 || failures > 0;
}

void ulfm::revoke(MPI_Comm comm) { MPIX_Comm_revoke(comm); }

MPI_Request ulfm::start_agreement(MPI_Comm comm, int& vote) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPIX_Comm_iagree(comm, &vote, &request), "MPIX_Comm_iagree");
  return request;
}

MPI_Comm ulfm::shrink(MPI_Comm comm) {
  MPI_Comm shrunk = MPI_COMM_NULL;
  check_mpi(MPIX_Comm_shrink(comm, &shrunk), "MPIX_Comm_shrink");
  return shrunk;
}

// A call on a revoked communicator returns before it makes any progress.
void ulfm::progress_heartbeats() {
  int found = 0;
  MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

bool ulfm::FreezeDetector::check() {
  // The last heartbeat may have left some time before the process froze.
  constexpr double share_of_timeout = 0.75;
  if (!timeout_) return false;
  const double now = steady_seconds();
  const double last = last_check_.exchange(now);
  if (last > 0 && now - last > share_of_timeout * *timeout_) was_frozen_ = true;
  return was_frozen_;
}

}  // namespace gossip
