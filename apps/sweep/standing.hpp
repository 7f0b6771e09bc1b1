#pragma once

#include "training/json.hpp"

#include <filesystem>
#include <map>

namespace gossip::app {

/// In a run's folder: its output, and the Slurm job that it was last given to.
constexpr const char* log_file = "log.txt";
constexpr const char* job_file = "slurm-job.json";

/// Slurm's jobs, which are asked for once, and only if need be.
class Queue {
 public:
  /// Empty if it has ended.
  std::string state_of(const std::string& job);

 private:
  std::optional<std::map<std::string, std::string>> jobs_;
};

struct Standing {
  /// "done", "diverged", "failed", "running", "queued", "interrupted" or "pending".
  std::string status;
  /// The error, or the step.
  std::string detail{};

  [[nodiscard]] bool is_over() const { return status == "done" || status == "diverged"; }
  [[nodiscard]] bool is_live() const { return status == "running" || status == "queued"; }
};

Standing standing_of(const std::filesystem::path& run, Queue& queue);

/// "3 done, 1 failed".
std::string tally(const std::vector<std::string>& statuses);

}  // namespace gossip::app
