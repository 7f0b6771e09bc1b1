#pragma once

#include "system/process.hpp"

#include <cstdint>

namespace gossip::app::slurm {

/// As Slurm's commands take it; empty outside a job.
std::string this_job();

std::int64_t requeue_count();

/// Has Slurm run this job again, and says how that went.
std::string requeue_this_job();

/// Returns the nodes of this job that still work, or nothing if Slurm does not tell.
std::optional<Words> working_nodes();

struct Submission {
  std::string job;
  /// Empty for the local cluster.
  std::string cluster;
};

Submission submit(const Words& arguments);

/// Returns this user's jobs that have not ended, as "12" or "12_3", with their states. Throws an
/// Error if Slurm does not tell.
std::map<std::string, std::string> live_jobs(const std::string& cluster);

/// Returns the value for `srun --mpi`: SLURM_MPI_TYPE, or else the plugin that suits the linked
/// MPI. It is empty if this Slurm lacks that plugin.
std::string mpi_plugin();

/// Slurm sends the warning of `--signal` to a job's steps, and not to its batch script. A program
/// that starts no step keeps one of these: an idle step that ends when the warning comes.
class WarningListener {
 public:
  /// It does nothing outside a Slurm job.
  WarningListener();

  bool has_heard();

 private:
  std::optional<Process> step_;
  bool has_heard_ = false;
};

}  // namespace gossip::app::slurm
