#pragma once

namespace gossip {

/// Returns true if this process was started from the interactive shell of `srun --pty`. It has
/// then inherited the variables of a job step whose other tasks will never start MPI.
bool is_under_srun_shell();

}  // namespace gossip
