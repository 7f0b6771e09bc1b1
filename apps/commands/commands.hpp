#pragma once

#include "commands/job.hpp"
#include "training/run_folder.hpp"
#include "training/settings.hpp"

namespace gossip::app {

using CommandBody = void(Job& job, Settings settings);

CommandBody train, consensus, graph, sweep, report, launch, doctor;

// What the commands that run workers have in common.

/// Has the processes agree on the settings, fills in the workers, checks all, and calls `load`.
void set_up(Job& job, Settings& settings, Command command, const std::function<void()>& load);

/// Runs `body` on each worker. If that fails, the folder gets a summary that says so.
void run_workers(Job& job, const Settings& settings, Command command,
                 const std::function<void(Communicator& world, RunFolder& folder)>& body);

}  // namespace gossip::app
