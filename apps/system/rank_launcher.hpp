#pragma once

#include "system/process.hpp"

#include <memory>

namespace gossip::app {

/// A way to start the ranks of a job: mpirun or srun.
class RankLauncher {
 public:
  virtual ~RankLauncher() = default;

  /// Returns the number of slots in the host file or the Slurm allocation, if there is either.
  [[nodiscard]] virtual std::optional<int> default_workers() const = 0;
  /// Probes the hosts, and returns how many of `workers` can run now.
  virtual int find_slots(int workers) = 0;
  /// Returns the launcher's part of the command line, for the slots that `find_slots` last found.
  [[nodiscard]] virtual Strings command(int workers) const = 0;
  /// Returns true if the ranks run as a Slurm job step, and so receive the signals that Slurm
  /// sends.
  [[nodiscard]] virtual bool starts_slurm_step() const { return false; }
};

/// `name` is "mpirun", "srun" or "auto", which picks srun inside a Slurm job that has a suitable
/// MPI plugin. `host_file` may be empty.
std::unique_ptr<RankLauncher> make_rank_launcher(const std::string& name,
                                                 const std::string& host_file);

/// Returns the launcher of a job that continues after a failure. That is mpirun even in a Slurm
/// job, because MPI's fault tolerance does not work under srun. `flags` turn it on.
std::unique_ptr<RankLauncher> make_fault_tolerant_launcher(const std::string& name,
                                                           const std::string& host_file,
                                                           Strings flags);

}  // namespace gossip::app
