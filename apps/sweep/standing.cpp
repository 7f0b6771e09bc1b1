#include "sweep/standing.hpp"

#include "system/folder_lock.hpp"
#include "system/slurm.hpp"
#include "training/run_folder.hpp"

#include <gossip/checkpoint.hpp>
#include <gossip/text.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>

namespace gossip::app {
namespace {

/// A run that is refused leaves no summary.
std::string error_in(const std::filesystem::path& log) {
  constexpr std::string_view mark = "gossip: error: ";
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(mark)) return line.substr(mark.size());
  }
  return "";
}

}  // namespace

std::string Queue::state_of(const std::string& job) {
  if (job.empty() || !find_program("squeue")) return "";
  if (!jobs_) jobs_ = slurm::live_jobs();
  return jobs_->contains(job) ? jobs_->at(job) : "";
}

Standing standing_of(const std::filesystem::path& run, Queue& queue) {
  if (run.empty()) return {"pending"};
  const Json summary = read_summary(run);
  if (Standing ended{summary.value("status", ""), summary.value("error", "")}; ended.is_over())
    return ended;
  const auto checkpoints = list_checkpoints(run / "checkpoints");
  const std::string saved =
      checkpoints.empty()
          ? ""
          : "saved at step " + split(checkpoints.front().filename().string(), '-').back();
  if (FolderLock::is_held(run)) return {"running", saved};
  if (const std::string state = queue.state_of(read_json(run / job_file).value("job", ""));
      !state.empty()) {
    return {state == "RUNNING" ? "running" : "queued", saved};
  }
  if (const std::string error = summary.value("error", error_in(run / log_file)); !error.empty())
    return {"failed", error};
  std::error_code ignored;
  return {std::filesystem::exists(run / "config.toml", ignored) ||
                  std::filesystem::exists(run / log_file, ignored)
              ? "interrupted"
              : "pending",
          saved};
}

std::string tally(const std::vector<std::string>& statuses) {
  std::vector<std::string> counts;
  for (const char* status :
       {"done", "diverged", "failed", "running", "queued", "interrupted", "pending"}) {
    if (const auto count = std::ranges::count(statuses, status); count > 0)
      counts.push_back(fmt::format("{} {}", count, status));
  }
  return fmt::to_string(fmt::join(counts, ", "));
}

}  // namespace gossip::app
