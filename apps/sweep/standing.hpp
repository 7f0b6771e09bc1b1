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
  static constexpr const char* unknown = "UNKNOWN";

  /// Returns Slurm's state of the job, an empty string if it has ended, or `unknown`.
  std::string state_of(const std::string& job, const std::string& cluster);
  /// Says why a state was unknown.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  using Jobs = std::map<std::string, std::string>;

  std::map<std::string, std::optional<Jobs>> by_cluster_;
  std::string failure_;
};

struct Standing {
  /// "done", "diverged", "failed", "running", "queued", "interrupted", "pending", or "unknown" if
  /// Slurm does not say whether its job has ended.
  std::string status;
  /// The error, or the step.
  std::string detail{};

  [[nodiscard]] bool is_over() const { return status == "done" || status == "diverged"; }
  [[nodiscard]] bool is_live() const { return status == "running" || status == "queued"; }
};

Standing standing_of(const std::filesystem::path& run, Queue& queue);

/// The same for a caller that will start or move the run: it throws an Error instead of "unknown".
Standing known_standing_of(const std::filesystem::path& run, Queue& queue);

/// "3 done, 1 failed".
std::string tally(const std::vector<std::string>& statuses);

}  // namespace gossip::app
