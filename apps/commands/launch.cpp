// `gossip launch`: starts a job's ranks, and restarts them when one fails.
#include "commands/command_line.hpp"
#include "commands/unused_folder.hpp"
#include "system/environment.hpp"
#include "system/exit_file.hpp"
#include "system/fault_tolerance.hpp"
#include "system/rank_launcher.hpp"
#include "system/slurm.hpp"
#include "system/stop_signals.hpp"
#include "training/check_settings.hpp"

#include <gossip/launcher.hpp>

#include <fmt/format.h>

#include <csignal>
#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

void note(const std::string& text) {
  std::fputs(fmt::format("launch: {}\n", text).c_str(), stderr);
}

/// A value that changes whenever a file is replaced. It is all zeros if the file is missing.
using FileVersion = std::tuple<ino_t, time_t, long>;

FileVersion version_of(const fs::path& path) {
  const FileStatus status = status_if_present(path).value_or(FileStatus{});
  return {status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

/// The program to launch. If it is `gossip train`, its settings are checked in advance, and its
/// summary tells how an attempt ended.
class Program {
 public:
  explicit Program(Strings words) : words_(std::move(words)) {
    if (words_.empty())
      throw InputError("there is nothing to launch; end the command with -- PROGRAM ...");
    if (words_[0] == "gossip") words_[0] = this_program();
    if (!find_program(words_[0])) {
      throw InputError(fmt::format("there is no program '{}'; give its path", words_[0]));
    }
    if (words_.size() < 2 || (words_[1] != "train" && words_[1] != "compat") ||
        !fs::path(words_[0]).filename().string().starts_with("gossip"))
      return;
    const Invocation invocation = parse_command_line({words_.begin() + 1, words_.end()});
    if (invocation.run == nullptr) return;
    training_ = invocation.settings;
    if (words_[1] == "compat" && std::ranges::count(words_, "--") == 0) words_.emplace_back("--");
    words_.insert(words_.end(), {"--workers", "auto"});
    // All attempts must use the same folder, or a restart would find nothing to resume.
    std::string& out = training_->out;
    if (out == "auto") {
      words_.insert(words_.end(), {"--out", out = unused_run_name()});
    } else if (invocation.run == train_beside_earlier_runs && is_present(file("config.toml"))) {
      words_.insert(words_.end(), {"--out", out = unused_run_name(out + "-")});
    }
    config_written_ = version_of(file("config.toml"));
  }

  /// Makes `gossip train` and the launcher agree on what happens after a failure, whichever of them
  /// was told. The launcher's flags replace only the program's default values.
  void share_failure_settings(Settings& launch) {
    if (!training_) return;
    if (training_->failure_timeout) launch.failure_timeout = training_->failure_timeout;
    if (launch.continues_on_failure() && !training_->continues_on_failure())
      words_.insert(words_.end(), {"--on-failure", training_->on_failure = launch.on_failure});
    launch.on_failure = training_->on_failure;
    training_->failure_timeout = launch.failure_timeout;
    if (launch.continues_on_failure() && launch.min_workers_to_restart &&
        training_->min_workers == 1)
      words_.insert(words_.end(),
                    {"--min-workers", std::to_string(*launch.min_workers_to_restart)});
  }

  /// Returns a folder that all ranks are expected to share.
  [[nodiscard]] fs::path shared_folder() const { return training_ ? training_->out : "."; }

  /// Throws an InputError if the program's settings do not work with this many workers.
  void check(int workers) {
    if (!training_) return;
    training_->workers = workers;
    check_settings(*training_, Command::train);
  }

  /// Returns the program's command line for the next attempt.
  Strings next_attempt() {
    if (!training_) return words_;
    summary_written_ = version_of(file("summary.json"));
    // Until an attempt has claimed the folder, its contents belong to another run.
    Strings words = words_;
    if (version_of(file("config.toml")) != config_written_) words.emplace_back("--resume");
    return words;
  }

  /// Returns the attempt's exit status. Launchers may alter it, so a new summary takes precedence.
  [[nodiscard]] int exit_status(int launcher_status) const {
    if (training_ && version_of(file("summary.json")) != summary_written_) {
      const std::string status = read_summary(training_->out).value("status", "lost");
      if (status != "failed") return exit_status_of(status);
      return launcher_status == exit_internal_error ? exit_internal_error : exit_bad_input;
    }
    // MPICH's launcher ORs the ranks' statuses, so 1 and 2 give 3. Training that has really
    // diverged says so in its summary.
    const bool is_final = launcher_status == exit_done || launcher_status == exit_bad_input ||
                          launcher_status == exit_stopped ||
                          (launcher_status == exit_diverged && !training_);
    return is_final ? launcher_status : exit_lost;
  }

  [[nodiscard]] bool requeues() const { return training_ && training_->requeue; }

 private:
  [[nodiscard]] fs::path file(const char* name) const { return fs::path(training_->out) / name; }

  Strings words_;
  std::optional<Settings> training_;
  FileVersion config_written_;
  FileVersion summary_written_;
};

/// Returns the largest number of workers, up to `slots`, that the program can use.
int choose_workers(Program& program, int slots, int min_ranks) {
  std::string reason;
  for (int workers = slots; workers >= min_ranks; --workers) {
    try {
      program.check(workers);
      return workers;
    } catch (const InputError& error) {
      if (reason.empty()) reason = fmt::format(" (on {}: {})", workers, error.what());
    }
  }
  throw PeerError(fmt::format(
      "{} slots are left{}, and --min-workers is {}; add hosts or lower --min-workers, and resume",
      slots, reason, min_ranks));
}

/// Counts the requests to stop: signals to this process, and Slurm's time-limit warning.
class StopRequests {
 public:
  explicit StopRequests(const RankLauncher& rank_launcher) {
    listen_for({SIGTERM, SIGINT});
    if (!rank_launcher.starts_slurm_step()) warning_.emplace();
  }

  /// A signal that reaches both this process and the job's steps counts once.
  int count() {
    return std::max(stop_signals_received(), warning_ && warning_->has_received() ? 1 : 0);
  }

 private:
  std::optional<slurm::WarningListener> warning_;
};

/// Runs the launcher, and forwards stop requests to it. The first is sent as SIGUSR1, which
/// mpirun and srun pass on to the ranks; after SIGTERM they leave no time for a checkpoint.
/// If the job has an exit file, that has the last word on whether and how it has ended.
int supervise(const Process::Request& request, StopRequests& stops,
              const std::optional<ExitFile>& exit_file) {
  constexpr double seconds_to_exit = 2;
  Process launcher(request);
  for (int passed_on = 0;;) {
    const std::optional<int> status = launcher.wait(0.05);
    if (exit_file && exit_file->status()) {
      // The destructor makes mpirun kill them.
      if (!launcher.wait(seconds_to_exit))
        note("the job has ended; stopping its remaining processes");
      return exit_file->status().value_or(exit_lost);
    }
    if (status) return exit_file && status == exit_done ? exit_lost : *status;
    if (passed_on < stops.count()) launcher.signal(passed_on++ == 0 ? SIGUSR1 : SIGTERM);
  }
}

/// Waits before a restart. Slurm and the file system need time to notice a dead node, and immediate
/// restarts would all be used up before then.
void back_off(std::int64_t restart, std::int64_t max_restarts, StopRequests& stops) {
  using namespace std::chrono;
  const seconds delay(restart > 6 ? 60 : 1 << (restart - 1));
  note(fmt::format("a worker was lost; restart {} of {} in {} s", restart, max_restarts,
                   delay.count()));
  const auto end = steady_clock::now() + delay;
  while (steady_clock::now() < end && stops.count() == 0) std::this_thread::sleep_for(50ms);
}

}  // namespace

void launch(Job& job, Settings settings) {
  refuse_launcher("'gossip launch' starts mpirun or srun itself; run it without them");
  Program program(settings.operands);
  if (settings.on_failure != "stop" && !settings.continues_on_failure())
    refuse_unknown("action on failure", settings.on_failure, {"stop", "continue"});
  program.share_failure_settings(settings);
  const std::unique_ptr<RankLauncher> rank_launcher =
      settings.continues_on_failure()
          ? make_fault_tolerant_launcher(settings.launcher, settings.hostfile,
                                         fault_tolerance_flags(settings.failure_timeout))
          : make_rank_launcher(settings.launcher, settings.hostfile);
  const auto max_ranks = static_cast<int>(
      settings.workers ? *settings.workers : rank_launcher->default_workers().value_or(0));
  const auto min_ranks = static_cast<int>(settings.min_workers_to_restart.value_or(max_ranks));
  if (max_ranks == 0)
    throw InputError(
        "the number of workers is unknown, since there is no Slurm job or host with slots; give "
        "-n");
  if (min_ranks > max_ranks)
    throw InputError(fmt::format("--min-workers is {}, but -n is only {}; lower --min-workers",
                                 min_ranks, max_ranks));
  program.check(max_ranks);

  const auto next_command = [&] {
    Strings command = rank_launcher->command(
        choose_workers(program, rank_launcher->find_slots(max_ranks), min_ranks));
    command.insert(command.end(), settings.launcher_arguments.begin(),
                   settings.launcher_arguments.end());
    for (const std::string& word : program.next_attempt()) command.push_back(word);
    return command;
  };
  if (settings.dry_run) return job.print(shell_line(next_command()) + '\n');

  const std::string id = random_id();
  StopRequests stops(*rank_launcher);
  for (std::int64_t restarts = 0; stops.count() == 0; ++restarts) {
    const Strings command = next_command();
    note(shell_line(command));
    Process::Request request{
        command,
        {{"GOSSIP_RESTART_COUNT", std::to_string(restarts)}, {FolderLock::launch_variable, id}}};
    std::optional<ExitFile> exit_file;
    if (settings.continues_on_failure())
      request.environment[exit_file_variable] =
          exit_file.emplace(program.shared_folder(), id).path();
    const int status = program.exit_status(supervise(request, stops, exit_file));
    if (status == exit_done) return;
    if (status != exit_lost) throw Exit(status);
    if (stops.count() > 0) break;
    if (restarts == settings.max_restarts) {
      throw PeerError(
          fmt::format("a worker was lost after {} restarts; see the output above, and resume or "
                      "raise --max-restarts",
                      restarts));
    }
    back_off(restarts + 1, settings.max_restarts, stops);
  }
  if (program.requeues()) note(slurm::requeue_this_job());  // The ranks had no chance to do it.
  throw Exit(exit_stopped, "stopped on a signal, without a new checkpoint");
}

}  // namespace gossip::app
