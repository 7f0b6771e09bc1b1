#include "mpi4py.hpp"

#include <gossip/error.hpp>
#include <gossip/mpi.hpp>

namespace gossip::python {
namespace {

bool ask_mpi(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

}  // namespace

Communicator from_mpi4py(int handle) {
  if (!ask_mpi(MPI_Initialized))
    throw InputError("mpi4py uses another MPI than libgossip; build both with the same mpicc");
  return from_mpi(MPI_Comm_f2c(handle));
}

// MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF.
void at_mpi_finalize(void (*action)()) {
  if (!ask_mpi(MPI_Initialized) || ask_mpi(MPI_Finalized)) return;
  const auto on_delete = [](MPI_Comm, int, void* function, void*) {
    reinterpret_cast<void (*)()>(function)();
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(action));
}

}  // namespace gossip::python
