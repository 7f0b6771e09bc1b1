#include "shutdown.hpp"

#include "mpi4py.hpp"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

namespace gossip::python {
namespace {

using Waiting = std::map<std::uint64_t, std::shared_ptr<Gossiper>>;

Waiting& waiting_optimizers() {
  static auto* const waiting = new Waiting;  // Static destructors may run too early.
  return *waiting;
}

void destroy_all(int status) {
  for (Waiting& waiting = waiting_optimizers(); !waiting.empty(); waiting.erase(waiting.begin())) {
    if (status != 0) waiting.begin()->second->abandon();
  }
}

void install_hooks() {
  on_exit([](int status, void* /*unused*/) { destroy_all(status); }, nullptr);
  at_mpi_finalize([] { destroy_all(0); });  // mpi4py finalizes MPI before the exit.
}

// The progress thread drops buffers while it holds the transport's lock. It must not wait for the
// GIL then, since a thread that has the GIL may be waiting for that lock.
struct DroppedObjects {
  std::mutex mutex;
  std::vector<PyObject*> objects;
  bool release_is_scheduled = false;
  bool python_has_exited = false;
};

DroppedObjects& dropped() {
  static auto* const instance = new DroppedObjects;  // Static destructors may run too early.
  return *instance;
}

void drop(PyObject* object) {
  const std::lock_guard lock(dropped().mutex);
  if (dropped().python_has_exited) return;
  dropped().objects.push_back(object);
  if (dropped().release_is_scheduled) return;
  const auto release = [](void* /*unused*/) {
    release_dropped_objects();
    return 0;
  };
  dropped().release_is_scheduled = Py_AddPendingCall(release, nullptr) == 0;
}

}  // namespace

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> count = 0;
  return count++;
}

void destroy_at_exit(std::uint64_t serial, std::shared_ptr<Gossiper> gossiper) {
  static std::once_flag installed;
  std::call_once(installed, install_hooks);
  waiting_optimizers().emplace(serial, std::move(gossiper));
}

std::shared_ptr<PyObject> share_with_library(nanobind::object object) {
  return {object.release().ptr(), drop};
}

void release_dropped_objects() {
  std::vector<PyObject*> objects;
  {
    const std::lock_guard lock(dropped().mutex);
    objects.swap(dropped().objects);
    dropped().release_is_scheduled = false;
  }
  for (PyObject* const object : objects) nanobind::handle(object).dec_ref();
}

bool python_is_running() {
  const std::lock_guard lock(dropped().mutex);
  return !dropped().python_has_exited;
}

void note_python_exit() {
  {
    const std::lock_guard lock(dropped().mutex);
    dropped().python_has_exited = true;
  }
  release_dropped_objects();
}

}  // namespace gossip::python
