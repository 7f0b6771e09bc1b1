#pragma once

#include "commands/commands.hpp"

namespace gossip::app {

/// Trains in the folder `settings.out`, or if another run has that, in FOLDER-DATE-TIME.
CommandBody train_beside_earlier_runs;

}  // namespace gossip::app
