#pragma once

#include <optional>
#include <string>

namespace gossip {

struct Launcher {
  std::string name;  // "mpirun", "srun" or "torchrun"
  int ranks = 1;
};

/// What started this process, going by its environment. It does not start MPI.
std::optional<Launcher> find_launcher();

/// How often `gossip launch` has started this job again after a loss. It is in the environment, as
/// GOSSIP_RESTART_COUNT.
int restart_count();

/// Ends this process, and through `MPI_Abort` all the others if MPI is running.
[[noreturn]] void abort_job(int status);

}  // namespace gossip
