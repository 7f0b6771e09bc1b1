#pragma once

#include "libgossip/comm/recovery.hpp"
#include "libgossip/comm/schedule_cache.hpp"

#include <gossip/communicator.hpp>

namespace gossip {

/// The state that all copies of a Communicator share.
struct Communicator::State {
  static constexpr int collective_channel = 0;
  static constexpr int shutdown_channel = 1;
  static constexpr int recovery_channel = 2;

  std::shared_ptr<ManagedTransport> transport;
  std::shared_ptr<ScheduleCache> schedules;  // All workers in this process share it.
  std::shared_ptr<Recovery> recovery;        // All communicators on the transport share it.
  std::shared_ptr<const Group> group;
  Channel collectives{transport, collective_channel, group};
};

Communicator make_communicator(
    std::shared_ptr<ManagedTransport> transport,
    std::shared_ptr<ScheduleCache> schedules = std::make_shared<ScheduleCache>());

/// Collective. Opens a new channel between the workers of `world`.
Channel open_channel(Communicator world);

/// Collective on `world`. Returns a communicator for the workers in `ranks`, in that order, which
/// must include the caller. Disjoint subgroups may be created in the same call.
Communicator subgroup(Communicator world, const std::vector<int>& ranks);

/// Collective. Returns a communicator for the same workers, whose collectives never interfere with
/// those of `world`.
Communicator duplicate(Communicator world);

/// Collective. Returns once all workers have finished their work. It never matches a collective of
/// a worker that has not.
void final_barrier(Communicator& world);

}  // namespace gossip
