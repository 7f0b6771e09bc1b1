#include "mpi4py.hpp"

#include <gossip/error.hpp>

namespace gossip::python {

Communicator from_mpi4py(int /*handle*/) {
  throw InputError(
      "this libgossip was built without MPI; install it from source with your MPI on the PATH, or "
      "pass a torch.distributed process group");
}

void at_mpi_finalize(void (* /*action*/)()) {}

}  // namespace gossip::python
