// The part of MpiTransport that continues after a failure.
#include "libgossip/comm/mpi/mpi_transport.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>

#include <fmt/format.h>

#include <csignal>
#include <future>
#include <numeric>

namespace gossip {
namespace {

int size_of(MPI_Comm comm) {
  int size = 0;
  check_mpi(MPI_Comm_size(comm, &size), "MPI_Comm_size");
  return size;
}

/// Returns the rank in `to` of each rank in `from`, or MPI_UNDEFINED where it has none.
std::vector<int> translate_ranks(MPI_Comm from, MPI_Comm to) {
  MPI_Group from_group = MPI_GROUP_NULL;
  MPI_Group to_group = MPI_GROUP_NULL;
  check_mpi(MPI_Comm_group(from, &from_group), "MPI_Comm_group");
  check_mpi(MPI_Comm_group(to, &to_group), "MPI_Comm_group");
  std::vector<int> ranks(size_of(from));
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> translated(ranks.size());
  check_mpi(MPI_Group_translate_ranks(from_group, size_of(from), ranks.data(), to_group,
                                      translated.data()),
            "MPI_Group_translate_ranks");
  MPI_Group_free(&from_group);
  MPI_Group_free(&to_group);
  return translated;
}

/// Open MPI's TCP layer raises SIGPIPE when it writes to a dead rank, which would end a healthy
/// one.
void ignore_sigpipe_unless_handled() {
  struct sigaction current{};
  if (sigaction(SIGPIPE, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
    std::signal(SIGPIPE, SIG_IGN);
}

}  // namespace

std::string MpiTransport::tolerate_failures() {
  const auto refuse = [](const std::string& reason) {
    throw InputError("on_failure 'continue' " + reason, Error::Scope::all_workers);
  };
  if (placement_.size == 1) return "";
  if (!mpi_has_fault_tolerance()) {
    refuse(
        fmt::format("needs the fault tolerance (ULFM) of Open MPI 5, which {} lacks; build with "
                    "scripts/build-ulfm, or use 'stop' and let 'gossip launch' restart the job",
                    mpi_library()));
  }
  if (!ulfm::is_on()) {
    refuse(
        "needs MPI's fault tolerance to be turned on; start the job with 'gossip launch "
        "--on-failure continue', or with 'mpirun --with-ft ulfm --mca pml ob1', and not with srun");
  }
  if (!owns_mpi || !thread_) {
    refuse(
        "needs libgossip to start and end MPI, with thread support; use Communicator::world() or "
        "libgossip.init() before any other MPI call, and do not import mpi4py");
  }
  ignore_sigpipe_unless_handled();
  guarded([&] {
    tolerates_failures_ = true;
    queue_->tolerate_failures();
  });
  if (ulfm::detector_timeout()) return "";
  return "MPI's failure detector is off, so a frozen worker will end the job; start it with "
         "'gossip launch --on-failure continue'";
}

void MpiTransport::begin_step(std::int64_t /*step*/) {
  if (is_interrupted_) throw WorkerFailure();
}

void MpiTransport::revoke() {
  guarded([&] { interrupt(); }, /*while_interrupted=*/true);
}

void MpiTransport::interrupt() {
  if (!is_interrupted_.exchange(true)) ulfm::revoke(comm_);
}

bool MpiTransport::agree(bool vote) {
  if (!tolerates_failures_) return vote;  // A single rank needs no fault tolerance.
  const auto result = std::make_shared<int>(vote ? 1 : 0);
  const auto vote_and_wait = [&] {
    MPI_Request request = ulfm::start_agreement(comm_, *result);
    double last_moved = now();
    for (int done = 0;;) {
      // An error only says that a rank has failed. The survivors' result is valid all the same.
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      if (done != 0) return;
      // The others may need this rank's transfers before they can vote.
      if (poll_transfers() == ProgressThread::Outcome::moved) last_moved = now();
      require_usable();
      if (now() - last_moved > timeout_) give_up("finish a collective", result);
      back_off(now() - last_moved);
    }
  };
  guarded(vote_and_wait, /*while_interrupted=*/true);
  return *result != 0;
}

std::vector<int> MpiTransport::shrink() {
  std::vector<int> lost;
  const auto shrink_and_reconnect = [&] {
    // MPI has no non-blocking shrink, so only another thread can time out on it.
    const auto pending = std::make_shared<std::future<MPI_Comm>>(
        std::async(std::launch::async, ulfm::shrink, comm_));
    const double start = now();
    while (pending->wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (was_excluded() || now() - start > timeout_) give_up("agree on the survivors", pending);
    }
    MPI_Comm shrunk = pending->get();

    const std::vector<int> new_ranks = translate_ranks(comm_, shrunk);
    std::vector<int> survivors;
    for (std::size_t old = 0; old < new_ranks.size(); ++old) {
      (new_ranks[old] == MPI_UNDEFINED ? lost : survivors).push_back(members_[old]);
    }
    leak(std::make_shared<std::vector<TransferBuffer>>(queue_->abandon(lost)));
    leak(std::move(inspector_));
    comm_ = shrunk;  // The old one is never freed, since that would be one more collective.
    connect(std::move(survivors));
    queue_->tolerate_failures();
    is_interrupted_ = false;
  };
  guarded(shrink_and_reconnect, /*while_interrupted=*/true);
  return lost;
}

void MpiTransport::give_up(const char* activity, std::shared_ptr<void> memory) {
  leak(std::move(memory));
  require_usable();
  throw PeerError(fmt::format(
      "rank {} waited {} s for the others to {}; one of them is running, but is slow or stuck "
      "elsewhere: look at their output, or raise the timeout",
      placement_.rank, timeout_, activity));
}

}  // namespace gossip
