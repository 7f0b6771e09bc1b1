// Starts a job's ranks, and starts them again when one is lost.
#include "commands/command_line.hpp"
#include "system/starter.hpp"
#include "system/stop_signals.hpp"

#include <fmt/format.h>

#include <csignal>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr int lost = 4;
constexpr int stopped = 75;

void note(const std::string& text) {
  std::fputs(fmt::format("launch: {}\n", text).c_str(), stderr);
}

fs::file_time_type written(const fs::path& path) {
  std::error_code ignored;
  return fs::last_write_time(path, ignored);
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
    if (training_->out == "auto")
      words_.insert(words_.end(), {"--out", training_->out = unused_run_name()});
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
    const bool is_final = launcher_status == 0 || launcher_status == 2 || launcher_status == 3 ||
                          launcher_status == stopped;
    return is_final ? launcher_status : lost;
  }

 private:
  [[nodiscard]] fs::path file(const char* name) const { return fs::path(training_->out) / name; }

  Words words_;
  std::optional<Settings> training_;
  fs::file_time_type config_written_;
  fs::file_time_type summary_written_;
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

/// Both launchers pass SIGUSR1 on, whereas after SIGTERM they leave no time for a checkpoint.
int supervise(Process& launcher) {
  for (int passed_on = 0;;) {
    if (const std::optional<int> status = launcher.wait(0.05)) return *status;
    if (passed_on < stop_signals_received()) launcher.signal(passed_on++ == 0 ? SIGUSR1 : SIGTERM);
  }
}

}  // namespace

void launch(Job& job, Settings settings) {
  if (!job.is_simulated()) {
    throw InputError("'gossip launch' starts mpirun or srun itself; run it without them",
                     Error::Scope::all_workers);
  }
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

  listen_for({SIGTERM, SIGINT});
  for (std::int64_t restarts = 0;; ++restarts) {
    const int workers = choose_workers(program, starter->find_slots(most), least);
    Words command = starter->command(workers);
    command.insert(command.end(), settings.launcher_arguments.begin(),
                   settings.launcher_arguments.end());
    for (const std::string& word : program.begin()) command.push_back(word);
    if (settings.dry_run) return job.print(shell_line(command) + '\n');

    note(shell_line(command));
    Process launcher({command, {{"GOSSIP_RESTART_COUNT", std::to_string(restarts)}}});
    const int status = program.outcome(supervise(launcher));
    if (status == 0) return;
    if (status != lost) throw Exit(status);
    if (stop_signals_received() > 0)
      throw Exit(stopped, "stopped on a signal, without a new checkpoint");
    if (restarts == settings.max_restarts) {
      throw PeerError(
          fmt::format("a worker was lost after {} restarts; see the output above, and resume or "
                      "raise --max-restarts",
                      restarts));
    }
    note(fmt::format("a worker was lost; restart {} of {}", restarts + 1, settings.max_restarts));
  }
}

}  // namespace gossip::app
