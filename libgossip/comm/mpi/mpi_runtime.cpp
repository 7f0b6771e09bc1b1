// Starts MPI on first use, and finalizes it at exit.
#include "libgossip/comm/communicator_state.hpp"
#include "libgossip/comm/launcher.hpp"
#include "libgossip/comm/mpi/mpi_transport.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/mpi.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <thread>

namespace gossip {
namespace {

/// The thread that initializes and finalizes MPI, since the standard requires one thread to do
/// both. MPI_Init waits for all ranks and cannot be interrupted, so only another thread can time
/// out on it. An object of this class must never be destroyed.
class MpiMainThread {
 public:
  /// Throws a PeerError unless MPI is running. The caller has waited `seconds` for that.
  void require_started(double seconds) const {
    if (!has_started()) {
      throw PeerError(
          fmt::format("MPI did not start within {} s, because some rank is dead, stopped or very "
                      "slow; check that every rank runs, or raise the timeout",
                      seconds));
    }
    check_mpi(start_code_.get(), "MPI_Init_thread");
  }

  /// Returns true if MPI_Init_thread has returned, after waiting at most `seconds` for that.
  [[nodiscard]] bool has_started(double seconds = 0) const {
    constexpr double longest = 1e9;  // A longer time overflows the clock's nanoseconds.
    const std::chrono::duration<double> limit(std::min(seconds, longest));
    return start_code_.wait_for(limit) == std::future_status::ready;
  }

  /// Calls MPI_Finalize on that thread, and waits for it.
  void finalize() {
    finalize_.set_value();
    thread_.join();
  }

 private:
  std::promise<int> start_;
  std::shared_future<int> start_code_ = start_.get_future();
  std::promise<void> finalize_;
  std::thread thread_{[this, may_finalize = finalize_.get_future()] {
    int provided = 0;
    start_.set_value(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
    may_finalize.wait();
    MPI_Finalize();
  }};
};

constexpr int peer_lost = 4;  // This is the exit status of a job that has lost a rank.

// These are never destroyed, because static destructors run during or after MPI_Finalize.
Communicator* world_communicator = nullptr;
MpiTransport* world_transport = nullptr;
MpiMainThread* main_thread = nullptr;

// A forked child shares MPI's connections with its parent, and would corrupt them by using them.
bool is_forked_child() {
  static const OwningProcess first_user;
  return !first_user.is_this_one();
}

constexpr const char* srun_remedy =
    "pass srun the --mpi flag that this MPI needs: --mpi=pmix, or one of 'srun --mpi=list'";

bool mpi_flag(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

bool mpi_is_running() {
  if (main_thread != nullptr && !main_thread->has_started()) return false;
  return mpi_flag(MPI_Initialized) && !mpi_flag(MPI_Finalized);
}

bool was_excluded() {
  return world_transport != nullptr && world_transport->progresses_in_background() &&
         MpiTransport::was_excluded();
}

/// Tells `gossip launch` that the job has ended. With fault tolerance mpirun cannot: it waits for a
/// frozen rank forever, and reports success even if all ranks have been killed.
void report_end_of_job(int status) {
  const char* const path = std::getenv(exit_file_variable);
  if (path == nullptr || was_excluded()) return;
  std::fflush(nullptr);
  std::ofstream(path, std::ios::app) << status << '\n';
}

// MPI_Finalize waits for all ranks without a timeout, so it is called only after a barrier has
// shown that all ranks are exiting. Otherwise the launcher ends the job when this process exits.
void finalize_at_exit(int status, void* /*unused*/) {
  if (is_forked_child() || !mpi_is_running()) return;
  if (status == 0 && MpiTransport::failed_at_exit()) abort_job(peer_lost);
  if (MpiTransport::any_failed()) return report_end_of_job(status == 0 ? peer_lost : status);
  try {
    if (world_communicator != nullptr) {
      const ShutdownScope shutdown(*world_transport, /*enabled=*/status == 0);
      if (status != 0) world_communicator->set_timeout(MpiTransport::error_exit_timeout);
      final_barrier(*world_communicator);
      // A rank may have frozen or timed out since it entered that barrier, so all confirm again.
      // Otherwise MPI_Finalize would hang, or would crash Open MPI 4's mpirun during the abort.
      final_barrier(*world_communicator);
      report_end_of_job(status);
      // With fault tolerance mpirun needs no MPI_Finalize, which may hang after a failure.
      if (ulfm::is_on() && world_communicator->state().recovery->is_enabled())
        return world_transport->stop_polling();
    }
    main_thread->finalize();
  } catch (const Error&) {
    // Without an abort, MPICH's launcher would kill the missing rank and then report success.
    if (status == 0) abort_job(peer_lost);
  }
}

void refuse_forked_child() {
  if (is_forked_child()) throw Error(MpiTransport::forked_child_message);
}

void refuse_srun_shell() {
  const char* const tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (find_launcher() || !is_under_srun_shell() || tasks == nullptr || parse_integer(tasks) == 1)
    return;
  throw InputError(
      fmt::format("MPI would wait for the other {} tasks of this 'srun --pty' shell; start the "
                  "program with 'srun --overlap' or mpirun",
                  parse_integer(tasks).value_or(1) - 1));
}

// In this case Open MPI 4 would abort with a misleading message about its build options.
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
  if (size > 1 || !launcher || (launcher->ranks <= 1 && launcher->rank == 0)) return;
  const char* const remedy =
      launcher->name == "srun"
          ? srun_remedy
          : "start the job with the mpirun of the MPI that this program was built with";
  const std::string ranks = launcher->ranks > 1 ? std::to_string(launcher->ranks) : "several";
  throw InputError(fmt::format("{} started {} ranks, but MPI sees this one alone; {}",
                               launcher->name, ranks, remedy),
                   Error::Scope::all_workers);
}

void start_mpi(double timeout) {
  if (main_thread == nullptr) {
    if (mpi_flag(MPI_Initialized)) return;
    refuse_srun_shell();
    refuse_srun_without_plugin();
    main_thread = new MpiMainThread;
  }
  if (!main_thread->has_started(timeout)) report_end_of_job(peer_lost);
  main_thread->require_started(timeout);
  // This handler is registered after MPI's own exit handlers, so it runs before them.
  static std::once_flag registered;
  std::call_once(registered, [] { on_exit(finalize_at_exit, nullptr); });
}

Communicator world_within(double timeout) {
  refuse_forked_child();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (mpi_flag(MPI_Finalized)) throw Error("MPI has been finalized, and cannot be started again");
  if (world_communicator != nullptr) return *world_communicator;

  start_mpi(timeout);
  int size = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  refuse_separate_worlds(size);
  world_communicator = new Communicator(from_mpi(MPI_COMM_WORLD, timeout));
  world_transport = dynamic_cast<MpiTransport*>(world_communicator->state().transport.get());
  world_transport->owns_mpi = main_thread != nullptr;
  return *world_communicator;
}

}  // namespace

Communicator Communicator::world() { return world_within(default_timeout); }

Communicator join_world(double timeout_seconds) {
  if (!(timeout_seconds > 0))
    throw InputError(fmt::format("the timeout must be above 0, not {}", timeout_seconds));
  Communicator world = world_within(timeout_seconds);
  world.set_timeout(timeout_seconds);
  return world;
}

Communicator from_mpi(MPI_Comm comm, double timeout_seconds) {
  refuse_forked_child();
  if (!mpi_is_running()) throw InputError("from_mpi needs a running MPI; call MPI_Init first");
  if (comm == MPI_COMM_NULL)
    throw InputError("from_mpi was given MPI_COMM_NULL; pass a valid communicator");
  return make_communicator(ForkSafePtr<MpiTransport>(new MpiTransport(comm, timeout_seconds)));
}

std::string mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return std::string(trim({text.data(), std::strcspn(text.data(), ",\n")}));
}

void abort_job(int status) {
  std::fflush(nullptr);
  if (is_forked_child()) std::_Exit(status);
  report_end_of_job(status);
  // With fault tolerance, MPI_Abort ends only some ranks.
  if (mpi_is_running() && !ulfm::is_on()) MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace gossip
