#pragma once

#include <gossip/communicator.hpp>

#include <functional>
#include <limits>
#include <optional>
#include <vector>

namespace gossip {

constexpr int max_simulated_workers = 4096;

/// The model of a simulated network. Each worker has one outgoing link, on which its messages
/// queue. Receiving takes no bandwidth.
struct Network {
  double bits_per_second = std::numeric_limits<double>::infinity();
  /// The seconds between a message's last bit leaving and the message arriving.
  double latency = 0;
};

/// Makes one simulated worker fail, as if its process were killed. Give either a step or a call.
struct SimulatedFailure {
  /// The worker's initial rank.
  int rank = 0;
  /// It fails as this step begins, and the others report that in the same step's result.
  std::int64_t step = 0;
  /// It fails in place of this call to its transport, which may be in the middle of any step or
  /// collective. Both this and the step count from 1.
  std::int64_t call = 0;
};

/// Runs `body` on `workers` simulated workers, one thread each, and returns when all have finished.
/// It does not start MPI, and its results are bitwise identical to those under MPI. With a network,
/// `now()` is a virtual clock that transfers and `spend` advance.
///
/// If a worker throws, the others get a PeerError, and the first exception is rethrown here. A
/// deadlock throws a PeerError immediately. Throws an InputError if the number of workers or the
/// network is out of range, or if the threads cannot be started.
void simulate(int workers, const std::function<void(Communicator world)>& body,
              const std::optional<Network>& network = std::nullopt);

/// Does the same, and injects the failures, with the same result in every run. A failed worker's
/// call throws a PeerError, which its body should let pass. Unless the workers have an optimizer
/// that continues, that ends the simulation; so does the failure of all of them.
void simulate(int workers, const std::function<void(Communicator world)>& body,
              const std::optional<Network>& network, const std::vector<SimulatedFailure>& failures);

}  // namespace gossip
