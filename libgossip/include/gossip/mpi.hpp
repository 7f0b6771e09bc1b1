#pragma once

#include <gossip/communicator.hpp>

#include <mpi.h>

namespace gossip {

/// Collective. Duplicates `comm`, so the library's messages never meet the caller's. The caller
/// keeps its ownership of MPI, and may finalize it while the result still exists.
Communicator from_mpi(MPI_Comm comm, double timeout_seconds = default_timeout);

}  // namespace gossip
