// The settings with which Open MPI 5 lets a job outlive some of its ranks.
#pragma once

#include "system/process.hpp"

namespace gossip::app {

constexpr double default_failure_timeout = 10;

/// Returns mpirun's flags for a job that continues after a failure. A rank that is frozen for
/// `timeout` seconds is excluded. Throws an InputError if the linked MPI has no fault tolerance.
Strings fault_tolerance_flags(std::optional<double> timeout);

/// Turns the failure detector on for this process, in case mpirun was not told to. Call it before
/// MPI starts. Without a `timeout`, mpirun's own settings stay.
void configure_failure_detector(std::optional<double> timeout);

}  // namespace gossip::app
