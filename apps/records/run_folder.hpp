#pragma once

#include "settings/config_file.hpp"
#include "system/fencing_link.hpp"
#include "system/folder_lock.hpp"
#include "util/json.hpp"

#include <gossip/communicator.hpp>
#include <gossip/util/output_file.hpp>

#include <atomic>
#include <chrono>
#include <mutex>

namespace gossip::app {

/// The output folder of one run, which the workers of a process share. Rank 0 does all the writing,
/// except that any rank may record a failure.
class RunFolder {
 public:
  RunFolder(Settings settings, Command command);

  /// Collective. Creates and locks the folder, but changes no results in it. Throws an InputError
  /// if it holds an earlier run, unless `--resume` or `--overwrite` applies.
  void reserve(Communicator& world);
  /// Collective. Writes config.toml, and removes the files of an earlier run. A resumed run passes
  /// `metrics_kept`, and loses only its summary and the metrics beyond that many bytes.
  void claim(Communicator& world, std::optional<std::uint64_t> metrics_kept = std::nullopt);
  /// Collective. After a failure, locks the excluded workers out, and gives the folder to the new
  /// rank 0. That rank calls `valid_bytes` with the text of metrics.jsonl, and keeps so many of
  /// them.
  void take_over(Communicator& world,
                 const std::function<std::size_t(std::string_view metrics)>& valid_bytes);
  /// Is called once all workers know that the run's last file has been written.
  void mark_as_finished() { link_.mark_as_obsolete(); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path checkpoints() const { return writable("checkpoints"); }
  /// This and the writers below throw an InputError if the folder no longer belongs to this run.
  [[nodiscard]] OutputFile& metrics();

  void append_metrics(const Json& record);
  void write_model(std::string_view safetensors);
  void write_best_model(std::string_view safetensors);
  void write_summary(const Json& summary);

  /// Remembers the step count for the summary of a failed run.
  void note_step(std::int64_t steps) { steps_ = steps; }
  /// Calls `run`. If it throws after `claim` and before `write_summary`, the error is written to
  /// summary.json and rethrown.
  void record_failure_of(const std::function<void()>& run);

 private:
  /// Returns the path by which to change an entry of the folder.
  [[nodiscard]] std::filesystem::path writable(std::string_view name) const;
  void open_metrics(std::uint64_t kept);
  void refuse_earlier_run() const;
  /// Returns true if the folder has been deleted, moved or taken by another job.
  [[nodiscard]] bool is_lost() const;
  void require_intact();

  Settings settings_;
  Command command_;
  std::filesystem::path path_;
  FencingLink link_;  // Only a run that continues after a failure creates it.
  std::optional<FolderLock> lock_;
  std::optional<OutputFile> metrics_;
  std::optional<FileStatus> metrics_file_;
  std::string config_ = to_config(portable(settings_), command_);
  std::chrono::steady_clock::time_point last_check_;
  std::once_flag named_once_;
  std::atomic<bool> claimed_ = false;
  bool summarised_ = false;
  std::atomic<std::int64_t> steps_ = 0;
};

/// Returns `prefix` followed by the date and time. While `try_to_take` refuses the name, it tries
/// the suffixes -2, -3 and so on.
std::string dated_name(const std::string& prefix,
                       const std::function<bool(const std::string&)>& try_to_take);

/// Returns the first dated name that no file or folder has.
std::string unused_run_name(const std::string& prefix = "runs/");

/// Returns the folder's summary.json, or an empty object if it has none.
Json read_summary(const std::filesystem::path& folder);

}  // namespace gossip::app
