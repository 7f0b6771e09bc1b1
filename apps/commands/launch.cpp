// Starts a job's ranks, and starts them again when one is lost.
#include "commands/command_line.hpp"
#include "compat/unused_folder.hpp"
#include "system/slurm.hpp"
#include "system/starter.hpp"
#include "system/stop_signals.hpp"

#include <fmt/format.h>

#include <csignal>
#include <random>
#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr int lost = 4;
constexpr int stopped = 75;

void note(const std::string& text) {
  std::fputs(fmt::format("launch: {}\n", text).c_str(), stderr);
}

/// Changes whenever the file is replaced, and is all zeros if there is none.
using FileVersion = std::tuple<ino_t, time_t, long>;

FileVersion written(const fs::path& path) {
  const FileStatus status = status_if_present(path).value_or(FileStatus{});
  return {status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

/// What is launched. Of `gossip train` more is known: its settings, and how it ended.
class Program {
 public:
  explicit Program(Words words) : words_(std::move(words)) {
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
    // A folder that each attempt chose for itself would leave a restart nothing to resume.
    std::string& out = training_->out;
    if (out == "auto") {
      words_.insert(words_.end(), {"--out", out = unused_run_name()});
    } else if (invocation.run == train_beside_earlier_runs && is_present(file("config.toml"))) {
      words_.insert(words_.end(), {"--out", out = unused_run_name(out + "-")});
    }
    config_written_ = written(file("config.toml"));
  }

  /// Throws an InputError if its settings do not suit that many.
  void check(int workers) {
    if (!training_) return;
    training_->workers = workers;
    check_settings(*training_, Command::train);
  }

  /// For the next attempt.
  Words begin() {
    if (!training_) return words_;
    summary_written_ = written(file("summary.json"));
    // Until an attempt has taken the folder, what is in it belongs to another run.
    Words words = words_;
    if (written(file("config.toml")) != config_written_) words.emplace_back("--resume");
    return words;
  }

  /// A launcher chooses its own exit status, so a summary comes first.
  [[nodiscard]] int outcome(int launcher_status) const {
    if (training_ && written(file("summary.json")) != summary_written_) {
      const std::string status = read_summary(training_->out).value("status", "lost");
      if (status != "failed") return exit_status_of(status);
      return launcher_status == 1 ? 1 : 2;
    }
    // MPICH's launcher ORs the ranks' statuses, so 1 and 2 give 3. Training that has really
    // diverged says so in its summary.
    const bool is_final = launcher_status == 0 || launcher_status == 2 ||
                          launcher_status == stopped || (launcher_status == 3 && !training_);
    return is_final ? launcher_status : lost;
  }

  [[nodiscard]] bool requeues() const { return training_ && training_->requeue; }

 private:
  [[nodiscard]] fs::path file(const char* name) const { return fs::path(training_->out) / name; }

  Words words_;
  std::optional<Settings> training_;
  FileVersion config_written_;
  FileVersion summary_written_;
};

/// The most workers, of those that have slots, that the program can use.
int choose_workers(Program& program, int slots, int least) {
  std::string obstacle;
  for (int workers = slots; workers >= least; --workers) {
    try {
      program.check(workers);
      return workers;
    } catch (const InputError& error) {
      if (obstacle.empty()) obstacle = fmt::format(" (on {}: {})", workers, error.what());
    }
  }
  throw PeerError(fmt::format(
      "{} slots are left{}, and --min-workers is {}; add hosts or lower that, and resume", slots,
      obstacle, least));
}

/// Counts the requests to stop: signals to this process, and Slurm's warning.
class StopRequests {
 public:
  explicit StopRequests(const Starter& starter) {
    listen_for({SIGTERM, SIGINT});
    if (!starter.starts_slurm_step()) warning_.emplace();
  }

  /// A signal that reaches both this process and the job's steps counts once.
  int count() {
    return std::max(stop_signals_received(), warning_ && warning_->has_heard() ? 1 : 0);
  }

 private:
  std::optional<slurm::WarningListener> warning_;
};

/// Both launchers pass SIGUSR1 on, whereas after SIGTERM they leave no time for a checkpoint.
int supervise(Process& launcher, StopRequests& stops) {
  for (int passed_on = 0;;) {
    if (const std::optional<int> status = launcher.wait(0.05)) return *status;
    if (passed_on < stops.count()) launcher.signal(passed_on++ == 0 ? SIGUSR1 : SIGTERM);
  }
}

/// Slurm and the file system need time to notice a dead node, and restarts that came at once would
/// all be used up before that.
void back_off(std::int64_t restart, std::int64_t max_restarts, StopRequests& stops) {
  using namespace std::chrono;
  const seconds delay(restart > 6 ? 60 : 1 << (restart - 1));
  note(fmt::format("a worker was lost; restart {} of {} in {} s", restart, max_restarts,
                   delay.count()));
  const auto end = steady_clock::now() + delay;
  while (steady_clock::now() < end && stops.count() == 0) std::this_thread::sleep_for(50ms);
}

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

void launch(Job& job, Settings settings) {
  refuse_launcher("'gossip launch' starts mpirun or srun itself; run it without them");
  Program program(settings.operands);
  const std::unique_ptr<Starter> starter = make_starter(settings.launcher, settings.hostfile);
  const auto most =
      static_cast<int>(settings.workers ? *settings.workers : starter->usual_workers().value_or(0));
  const auto least = static_cast<int>(settings.min_workers.value_or(most));
  if (most == 0)
    throw InputError(
        "there is no Slurm job or host with slots to tell the number of workers; give -n");
  if (least > most)
    throw InputError(fmt::format("--min-workers is {}, but -n only {}; lower it", least, most));
  program.check(most);

  const auto next_command = [&] {
    Words command = starter->command(choose_workers(program, starter->find_slots(most), least));
    command.insert(command.end(), settings.launcher_arguments.begin(),
                   settings.launcher_arguments.end());
    for (const std::string& word : program.begin()) command.push_back(word);
    return command;
  };
  if (settings.dry_run) return job.print(shell_line(next_command()) + '\n');

  const std::string id = random_id();
  StopRequests stops(*starter);
  for (std::int64_t restarts = 0; stops.count() == 0; ++restarts) {
    const Words command = next_command();
    note(shell_line(command));
    Process launcher(
        {command,
         {{"GOSSIP_RESTART_COUNT", std::to_string(restarts)}, {FolderLock::launch_variable, id}}});
    const int status = program.outcome(supervise(launcher, stops));
    if (status == 0) return;
    if (status != lost) throw Exit(status);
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
  throw Exit(stopped, "stopped on a signal, without a new checkpoint");
}

}  // namespace gossip::app
