// Wraps the real MPI through its profiling interface, to check what a CUDA-aware one would need.
#include "test/emulator/mpi.hpp"

#include "test/emulator/emulator.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

namespace emulator {
namespace {

struct Requests {
  std::mutex mutex;
  std::map<MPI_Request, Memory> memory;  // MPI reuses handles, so this stays small.
  std::size_t largest_send = 0;
};

// They are never destroyed, since MPI is used in exit handlers.
Requests& requests() {
  static auto* const instance = new Requests;
  return *instance;
}

const char* cuda_awareness() {
  static const char* const value = std::getenv("GOSSIP_EMULATE_CUDA_AWARE_MPI");
  return value;
}

template <class Start>
int start_request(const void* data, int count, bool sends, MPI_Request* request,
                  const Start& start) {
  const Memory memory = count > 0 ? kind_of(data) : Memory::pageable;
  require_usable_by_mpi(memory);
  const int code = start();
  const std::lock_guard lock(requests().mutex);
  requests().memory[*request] = memory;
  if (sends) requests().largest_send = std::max<std::size_t>(requests().largest_send, count);
  return code;
}

}  // namespace

bool memory_is_open() {
  static const bool open =
      cuda_awareness() != nullptr && std::string_view(cuda_awareness()) != "claimed";
  return open;
}

std::size_t largest_mpi_send() {
  const std::lock_guard lock(requests().mutex);
  return requests().largest_send;
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(*-identifier-naming, *-inconsistent-declaration-parameter-name): MPI's names
extern "C" int MPIX_Query_cuda_support() { return cuda_awareness() != nullptr ? 1 : 0; }

int MPI_Get_library_version(char* text, int* length) {
  if (cuda_awareness() == nullptr) return PMPI_Get_library_version(text, length);
  const char* const given = std::getenv("GOSSIP_EMULATE_MPI_LIBRARY");
  const std::string_view name = given != nullptr ? given : "Open MPI v5.0.0 (emulated)";
  *length = static_cast<int>(name.copy(text, MPI_MAX_LIBRARY_VERSION_STRING - 1));
  text[*length] = 0;
  return MPI_SUCCESS;
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return start_request(data, count, /*sends=*/true, request,
                       [&] { return PMPI_Isend(data, count, type, rank, tag, comm, request); });
}

int MPI_Irecv(void* data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return start_request(data, count, /*sends=*/false, request,
                       [&] { return PMPI_Irecv(data, count, type, rank, tag, comm, request); });
}

int MPI_Testsome(int count, MPI_Request* all, int* ended, int* indices, MPI_Status* statuses) {
  Memory strictest = Memory::pageable;
  {
    const std::lock_guard lock(requests().mutex);
    for (int i = 0; i < count; ++i) strictest = std::max(strictest, requests().memory[all[i]]);
  }
  require_usable_by_mpi(strictest);
  return PMPI_Testsome(count, all, ended, indices, statuses);
}
// NOLINTEND(*-identifier-naming, *-inconsistent-declaration-parameter-name)
