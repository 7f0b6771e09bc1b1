#pragma once

#include "commands/job.hpp"
#include "sweep/plan.hpp"
#include "system/process.hpp"

namespace gossip::app {

/// What starts a run, or goes on with it.
Words run_command(const SweepPlan& plan, const PlannedRun& run);

/// Runs all that are not over on this machine, `--jobs` at a time. After a signal it lets them
/// save, and throws Exit.
void run_here(const Job& job, const SweepPlan& plan, const Settings& settings);

/// The options of `[slurm]`, as sbatch takes them. Throws an InputError for one that cannot be
/// passed.
Words sbatch_options(const std::vector<TomlEntry>& table);

/// Gives Slurm all that are neither over nor in its queue.
void submit_arrays(const Job& job, const SweepPlan& plan, const Settings& settings,
                   const Words& options);

}  // namespace gossip::app
