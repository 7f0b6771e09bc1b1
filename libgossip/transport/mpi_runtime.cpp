// Who starts MPI, and who ends it.
#include "libgossip/communicator_state.hpp"
#include "libgossip/transport/mpi_transport.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/mpi.hpp>

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace gossip {
namespace {

// Never destroyed: static destructors run too late for MPI, or while it is being finalized.
Communicator* whole_job = nullptr;

constexpr const char* srun_remedy =
    "pass srun the --mpi flag that this MPI needs: --mpi=pmix, or one of 'srun --mpi=list'";

bool mpi_says(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

bool mpi_is_running() { return mpi_says(MPI_Initialized) && !mpi_says(MPI_Finalized); }

// MPI_Finalize waits for all ranks, with no deadline. So it is called only once they are known to
// be on their way; otherwise the launcher ends the job when it sees this process go.
void finalize_at_exit(int status, void* /*unused*/) {
  if (!mpi_is_running() || MpiTransport::any_failed()) return;
  try {
    if (whole_job != nullptr) {
      if (status != 0) whole_job->set_timeout(MpiTransport::farewell_seconds);
      Communicator::State& state = whole_job->state();
      state.collectives = Channel(state.transport, Communicator::State::farewell_channel);
      whole_job->barrier();
    }
    MPI_Finalize();
  } catch (const Error&) {
    return;
  }
}

// Here Open MPI 4 would abort, and blame the way it was built.
void refuse_srun_without_plugin() {
#ifdef OPEN_MPI
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher || launcher->name != "srun" || launcher->ranks == 1) return;
  if (std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr) return;
  throw InputError(fmt::format("srun started {} ranks with no way to find each other; {}",
                               launcher->ranks, srun_remedy),
                   Error::Scope::all_workers);
#endif
}

void refuse_separate_worlds(int size) {
  const std::optional<Launcher> launcher = find_launcher();
  if (size > 1 || !launcher || launcher->ranks == 1) return;
  const char* const remedy =
      launcher->name == "srun"
          ? srun_remedy
          : "start the job with the mpirun of the MPI that this program was built with";
  throw InputError(fmt::format("{} started {} ranks, but MPI sees this one alone; {}",
                               launcher->name, launcher->ranks, remedy),
                   Error::Scope::all_workers);
}

}  // namespace

Communicator Communicator::world() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (mpi_says(MPI_Finalized)) throw Error("MPI has been finalized, and cannot be started again");
  if (whole_job != nullptr) return *whole_job;

  if (!mpi_says(MPI_Initialized)) {
    refuse_srun_without_plugin();
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init_thread");
    on_exit(finalize_at_exit, nullptr);
  }
  int size = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  refuse_separate_worlds(size);
  whole_job = new Communicator(from_mpi(MPI_COMM_WORLD));
  return *whole_job;
}

Communicator from_mpi(MPI_Comm comm, double timeout_seconds) {
  if (!mpi_is_running()) throw InputError("from_mpi needs a running MPI; call MPI_Init first");
  if (comm == MPI_COMM_NULL) throw InputError("from_mpi was given MPI_COMM_NULL");
  return make_communicator(std::make_shared<MpiTransport>(comm, timeout_seconds));
}

void abort_job(int status) {
  std::fflush(nullptr);
  if (mpi_is_running()) MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace gossip
