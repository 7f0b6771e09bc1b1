// What the binding needs in order to share MPI with mpi4py. A build without MPI has the stubs in
// mpi4py_absent.cpp.
#pragma once

#include <gossip/communicator.hpp>

namespace gossip::python {

/// Collective. `handle` is the result of an mpi4py communicator's `py2f`.
Communicator from_mpi4py(int handle);

/// Calls `action` when MPI_Finalize begins, if MPI is running now.
void at_mpi_finalize(void (*action)());

}  // namespace gossip::python
