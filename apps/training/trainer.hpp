#pragma once

#include "training/material.hpp"
#include "training/run_folder.hpp"
#include "training/settings.hpp"

namespace gossip::app {

/// Collective: one worker's whole training run. All throw Diverged if the loss blows up on any,
/// and Exit after a signal.
void train_worker(Communicator& world, const Settings& settings, const Material& material,
                  RunFolder& folder);

}  // namespace gossip::app
