#pragma once

#include "system/process.hpp"

namespace gossip::app::slurm {

/// As Slurm's commands take it; empty outside a job.
std::string this_job();

bool was_requeued();

/// Has Slurm run this job again, and says how that went.
std::string requeue_this_job();

/// The nodes of this job that still work.
Words working_nodes();

/// Returns the job's number.
std::string submit(const Words& arguments);

/// This user's jobs that have not ended, as "12" or "12_3", with their states.
std::map<std::string, std::string> live_jobs();

/// The `--mpi` of srun that suits the MPI of `mpirun`. Empty if this Slurm has none.
std::string mpi_plugin();

}  // namespace gossip::app::slurm
