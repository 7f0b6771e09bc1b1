#pragma once

#include "settings/settings.hpp"

#include <gossip/simulate.hpp>

namespace gossip::app {

/// Returns the failures that `--fail` and `--fail-rate` ask the simulator for. Throws an InputError
/// if one is invalid.
std::vector<SimulatedFailure> injected_failures(const Settings& settings);

}  // namespace gossip::app
