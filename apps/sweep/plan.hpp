#pragma once

#include "sweep/sweep_file.hpp"
#include "util/json.hpp"

#include <filesystem>
#include <map>

namespace gossip::app {

struct PlannedRun {
  /// The name of the run's folder.
  std::string name;
  Variant variant;
  ResolvedOptions resolved{};
  std::map<std::string, std::string> identity{};
  /// The names of other combinations that are equivalent to this run.
  std::vector<std::string> duplicates{};
  /// The folder in which the run has already started, if any. Its name may differ from `name`.
  std::filesystem::path found{};
};

struct SweepPlan {
  Command command;
  std::filesystem::path folder;
  std::vector<PlannedRun> runs{};
  /// The name of each combination that cannot run, and the reason.
  std::vector<std::pair<std::string, std::string>> skipped{};
  /// Each existing run whose folder name is now needed for other settings, and what has changed.
  std::vector<std::pair<std::filesystem::path, std::string>> outdated{};
};

/// Validates every combination, and finds the runs that have already started. It writes nothing.
SweepPlan plan_sweep(const SweepFile& file, const std::filesystem::path& folder,
                     const std::string& launcher);

/// Moves outdated runs to superseded/, and creates each run's folder with its configuration.
void create_run_folders(const SweepPlan& plan);

/// Each run's folder holds the configuration to start it with, and the sweep's record of it.
constexpr const char* request_file = "request.toml";
constexpr const char* record_file = "run.json";
/// This subfolder of a sweep holds the runs whose settings have changed since.
constexpr const char* superseded_folder = "superseded";

}  // namespace gossip::app
