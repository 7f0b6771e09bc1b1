// A build without MPI has this file in place of the others in its folder.
#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/transport.hpp>

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace gossip {
namespace {

class LoneWorker final : public Transport {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] std::string name() const override { return "no MPI"; }

  std::future<void> send(int /*peer*/, int /*tag*/, Buffer /*bytes*/) override { refuse(); }
  std::future<void> receive(int /*peer*/, int /*tag*/, Buffer /*bytes*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw std::logic_error("a lone worker has no peers"); }
};

}  // namespace

Communicator Communicator::world() {
  const std::optional<Launcher> launcher = find_launcher();
  if (launcher && (launcher->ranks != 1 || launcher->rank > 0)) {
    throw InputError(fmt::format("this job was started by {}, but libgossip was built without MPI; "
                                 "build it with MPI, or in Python start the job with torchrun",
                                 launcher->name),
                     Error::Scope::all_workers);
  }
  static const Communicator alone = from_transport(std::make_shared<LoneWorker>());
  return alone;
}

Communicator join_world(double timeout_seconds) {
  Communicator world = Communicator::world();
  world.set_timeout(timeout_seconds);
  return world;
}

std::string mpi_library() { return ""; }

bool mpi_has_fault_tolerance() { return false; }

void abort_job(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace gossip
