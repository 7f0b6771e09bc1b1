#pragma once

#include "records/run_folder.hpp"
#include "settings/settings.hpp"
#include "training/data_splits.hpp"

namespace gossip::app {

/// Collective. Runs one worker's training from start to finish. All workers throw Diverged if the
/// loss blows up on any of them, Exit after a stop signal, and TooFewWorkers below
/// `--min-workers`.
void train_worker(Communicator& world, const Settings& settings, const DataSplits& splits,
                  RunFolder& folder);

}  // namespace gossip::app
