#pragma once

#include "libgossip/algorithms/monitor.hpp"
#include "libgossip/comm/transport.hpp"

#include <gossip/experimental/context.hpp>

namespace gossip {

/// The connections between the ranks that gossip with each other.
struct Channels {
  Communicator workers;
  /// Only the bits on this channel count as the algorithm's.
  Channel data;
  Channel control;
  /// It is null if messages are copied.
  std::shared_ptr<SharedWindow> window{};
};

/// What the contexts of one rank share. All of it outlives a change of plan.
struct SharedContext {
  Channels& channels;
  Monitor& monitor;
  Step& step;
};

}  // namespace gossip
