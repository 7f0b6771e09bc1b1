#pragma once

#include "test/support/runs.hpp"

namespace gossip::test {

/// The published recurrences, on x, y, h and s, evaluated for all workers at once with dense
/// matrices in double precision. It shares only W and C with the library.
Trajectory run_dense(const Problem& problem, const Options& options, int steps,
                     const PeerChanges& changes = {});

}  // namespace gossip::test
