#pragma once

#include <gossip/communicator.hpp>

#include <functional>
#include <limits>
#include <optional>

namespace gossip {

constexpr int max_simulated_workers = 4096;

/// Each worker has one outgoing link, on which its messages queue. Receiving is free.
struct Network {
  double bits_per_second = std::numeric_limits<double>::infinity();
  /// Seconds from the last bit leaving to the message arriving.
  double latency = 0;
};

/// Runs `body` on that many simulated workers, each a thread, without starting MPI. Results have
/// the same bits as under MPI. If a worker throws, the others are woken with a PeerError and the
/// first exception is rethrown here. A deadlock is a PeerError at once.
///
/// With a network, `now()` is a virtual clock, which only transfers and `spend` advance.
void simulate(int workers, const std::function<void(Communicator world)>& body,
              const std::optional<Network>& network = std::nullopt);

}  // namespace gossip
