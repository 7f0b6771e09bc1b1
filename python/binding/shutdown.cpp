#include "shutdown.hpp"

#include <mpi.h>

#include <atomic>
#include <cstdlib>
#include <map>

namespace gossip::python {
namespace {

using Waiting = std::map<std::uint64_t, std::shared_ptr<Gossiper>>;

void destroy_all(int status, void* pointer) {
  Waiting& waiting = *static_cast<Waiting*>(pointer);
  for (; !waiting.empty(); waiting.erase(waiting.begin())) {
    if (status != 0) waiting.begin()->second->abandon();
  }
}

Waiting* install_hooks() {
  auto* const waiting = new Waiting;  // never freed, since static destructors may run first
  on_exit(destroy_all, waiting);

  // mpi4py finalizes MPI before the exit, and that starts with the attributes of MPI_COMM_SELF.
  const auto on_finalize = [](MPI_Comm, int, void* pointer, void*) {
    destroy_all(0, pointer);
    return MPI_SUCCESS;
  };
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (int key = 0; finalized == 0) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, waiting);
  }
  return waiting;
}

Waiting& waiting_optimizers() {
  static Waiting* const waiting = install_hooks();
  return *waiting;
}

}  // namespace

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> count = 0;
  return count++;
}

void destroy_at_exit(std::uint64_t serial, std::shared_ptr<Gossiper> gossiper) {
  waiting_optimizers().emplace(serial, std::move(gossiper));
}

}  // namespace gossip::python
