#pragma once

#include <optional>
#include <string>

namespace gossip {

class Communicator;

/// The program that started this job's processes, as their environment describes it.
struct Launcher {
  std::string name;  // "mpirun", "srun", "torchrun", "flux", or "a PMI launcher" for any other
  /// The number of ranks, or 0 if the launcher tells only MPI, as `prterun` does.
  int ranks = 1;
  int rank = 0;
};

/// Returns the launcher that started this process, judging by its environment, or nothing if there
/// is none. It does not start MPI. A command typed into the shell of `srun --pty` has no launcher.
std::optional<Launcher> find_launcher();

/// Collective. Returns `Communicator::world()` with the given timeout, which also limits the wait
/// for the other ranks to start MPI. It throws as that function does, and throws an InputError
/// unless the timeout is above 0.
Communicator join_world(double timeout_seconds);

/// Returns the name and version of the linked MPI library, or an empty string in a build without
/// one. It does not start MPI.
std::string mpi_library();

/// Returns true if the linked MPI has the fault tolerance (ULFM) that `on_failure = "continue"`
/// needs, as Open MPI 5 does. It does not start MPI.
bool mpi_has_fault_tolerance();

/// The environment variable in which `gossip launch` names a file. When a job with fault tolerance
/// ends, its ranks append their exit statuses to that file.
constexpr const char* exit_file_variable = "GOSSIP_EXIT_FILE";

/// Returns how many times `gossip launch` has restarted this job after losing a worker. It reads
/// the environment variable GOSSIP_RESTART_COUNT, and returns 0 if that is unset.
int restart_count();

/// Exits with `status`, and ends all other ranks through `MPI_Abort` if MPI is running. Not
/// collective. A forked child ends only itself. In a job with fault tolerance it is `gossip launch`
/// that ends the others.
[[noreturn]] void abort_job(int status);

}  // namespace gossip
