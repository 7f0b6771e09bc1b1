#pragma once

#include <optional>
#include <string>

namespace gossip {

class Communicator;

struct Launcher {
  std::string name;  // "mpirun", "srun", "torchrun", "flux", or "a PMI launcher" for any other
  /// 0 if the launcher tells only MPI how many ranks there are, as `prterun` does.
  int ranks = 1;
  int rank = 0;
};

/// Returns the launcher that started this process, going by its environment. It does not start
/// MPI. A command that is typed into the shell of `srun --pty` has no launcher.
std::optional<Launcher> find_launcher();

/// Collective. The same as `Communicator::world()`, except that it sets the timeout first, so that
/// the timeout also limits the wait for the other ranks to start MPI.
Communicator join_world(double timeout_seconds);

/// Returns the name and version of the linked MPI library. It does not start MPI.
std::string mpi_library();

/// How often `gossip launch` has started this job again after a loss. It is in the environment, as
/// GOSSIP_RESTART_COUNT.
int restart_count();

/// Ends this process, and through `MPI_Abort` all the others if MPI is running. A forked child ends
/// only itself.
[[noreturn]] void abort_job(int status);

}  // namespace gossip
