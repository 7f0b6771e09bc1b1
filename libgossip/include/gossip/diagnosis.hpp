#pragma once

#include <gossip/communicator.hpp>

namespace gossip {

/// What one worker finds of its transport.
struct Diagnosis {
  /// MPI_THREAD_SINGLE is 0, and MPI_THREAD_MULTIPLE 3. It is -1 without MPI.
  int thread_level = -1;
  bool progresses_in_background = false;
  bool cuda_aware = false;
  /// From the rank before this one, while every rank sends to the next. 0 for a world of one.
  double bits_per_second = 0;
  /// The seconds that an empty message takes in that pattern.
  double latency = 0;
};

/// Collective. It takes about a second.
Diagnosis diagnose(Communicator& world);

}  // namespace gossip
