#pragma once

#include <gossip/communicator.hpp>

namespace gossip {

/// The capabilities and the measured speed of one worker's transport.
struct Diagnosis {
  /// MPI's thread support, from 0 (MPI_THREAD_SINGLE) to 3 (MPI_THREAD_MULTIPLE), or -1 without
  /// MPI.
  int thread_level = -1;
  /// True if transfers advance while the trainer computes.
  bool progresses_in_background = false;
  /// True if MPI reports at run time that it accepts GPU memory.
  bool cuda_aware = false;
  /// The bandwidth from the previous rank, while every rank sends to the next. It is 0 for a single
  /// worker.
  double bits_per_second = 0;
  /// The time in seconds that an empty message takes in the same pattern.
  double latency = 0;
  /// True if the workers can continue after one has failed. Under MPI, mpirun must turn that on.
  bool fault_tolerant = false;
};

/// Collective. Measures the links, which takes about a second. Throws a PeerError if a peer fails.
Diagnosis diagnose(Communicator& world);

}  // namespace gossip
