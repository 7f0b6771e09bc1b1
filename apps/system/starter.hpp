#pragma once

#include "system/process.hpp"

#include <memory>

namespace gossip::app {

/// A way to start the ranks of a job: mpirun or srun.
class Starter {
 public:
  virtual ~Starter() = default;

  /// What the host file or the allocation holds, if there is either.
  [[nodiscard]] virtual std::optional<int> usual_workers() const = 0;
  /// Looks how many of `workers` can run now.
  virtual int find_slots(int workers) = 0;
  /// The words before the program's, for the slots last found.
  [[nodiscard]] virtual Words command(int workers) const = 0;
  /// Returns true if the ranks run as a Slurm job step, and so receive the signals that Slurm
  /// sends.
  [[nodiscard]] virtual bool starts_slurm_step() const { return false; }
};

/// `name` is "mpirun", "srun", or "auto": srun in a Slurm job that has an MPI plugin. The path of
/// the host file may be empty.
std::unique_ptr<Starter> make_starter(const std::string& name, const std::string& host_file);

}  // namespace gossip::app
