#include "records/run_folder.hpp"
#include "sweep/run_status.hpp"
#include "sweep/runners.hpp"
#include "system/environment.hpp"
#include "system/rank_launcher.hpp"
#include "system/slurm.hpp"
#include "system/stop_signals.hpp"

#include <gossip/util/output_file.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

struct Slot {
  std::vector<int> cores;
  const PlannedRun* run = nullptr;
  std::unique_ptr<Process> process{};
};

class LocalRunner {
 public:
  LocalRunner(const Job& job, const SweepPlan& plan, const Settings& settings)
      : job_(job), plan_(plan) {
    for (const PlannedRun& run : plan.runs) {
      const RunStatus state = read_known_run_status(plan.folder / run.name, queue_);
      if (state.is_active())
        job.print(
            fmt::format("{} is {} elsewhere, and will be waited for\n", run.name, state.status));
      if (!state.is_finished()) waiting_.push_back(&run);
    }
    total_ = waiting_.size();
    if (settings.launcher == "mpirun") launcher_ = make_rank_launcher("mpirun", "");
    // Simulations run fastest when each is pinned to its own cores.
    const std::vector<int> cores = usable_cores();
    slots_.resize(
        std::min<std::size_t>(total_, settings.jobs.value_or(launcher_ ? 1 : cores.size())));
    for (std::size_t i = 0;
         !launcher_ && !slots_.empty() && slots_.size() <= cores.size() && i < cores.size(); ++i) {
      slots_[i % slots_.size()].cores.push_back(cores[i]);
    }
  }

  void run() {
    listen_for({SIGTERM, SIGINT});
    slurm::WarningListener warning;
    while (ended_ < total_ && stop_signals_received() == 0 && !warning.has_received()) {
      for (Slot& slot : slots_) {
        if (slot.process) collect(slot);
        if (!slot.process && !waiting_.empty()) start_next(slot);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    if (ended_ == total_) return;
    for (const Slot& slot : slots_) {
      if (slot.process) slot.process->signal(plan_.command == Command::train ? SIGUSR1 : SIGTERM);
    }
    for (const Slot& slot : slots_) {
      while (slot.process && !slot.process->wait(0.1) && stop_signals_received() < 2) continue;
    }
    throw Exit(exit_stopped, "stopped on a signal; run the same command again to resume");
  }

 private:
  void start_next(Slot& slot) {
    const PlannedRun& run = *waiting_.front();
    waiting_.pop_front();
    const fs::path folder = plan_.folder / run.name;
    const RunStatus state = read_known_run_status(folder, queue_);
    if (state.is_finished()) return announce(run, state);
    if (state.is_active()) {
      waiting_.push_back(&run);
      queue_ = {};
      return std::this_thread::sleep_for(std::chrono::seconds(1));
    }
    // These files belong to an earlier attempt.
    remove_if_present(folder / "summary.json");
    remove_if_present(folder / job_file);
    Strings command =
        launcher_ ? launcher_->command(static_cast<int>(*run.variant.settings.workers)) : Strings();
    for (const std::string& word : run_command(plan_, run)) command.push_back(word);
    const OutputFile emptied(folder / log_file);
    const int log = open((folder / log_file).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    slot.run = &run;
    slot.process = std::make_unique<Process>(
        Process::Request{command, {{"GOSSIP_RESTART_COUNT", "0"}}, log, slot.cores});
    close(log);
  }

  void collect(Slot& slot) {
    const std::optional<int> status = slot.process->wait(0);
    if (!status) return;
    slot.process.reset();
    const fs::path folder = plan_.folder / slot.run->name;
    RunStatus state = read_run_status(folder, queue_);
    if (read_summary(folder).empty() && !state.is_active() && stop_signals_received() == 0) {
      if (state.status != "failed")
        state = {"failed", fmt::format("it ended with status {}; see its {}", *status, log_file)};
      replace_file(folder / "summary.json",
                   to_text({{"status", "failed"}, {"error", state.detail}}, 2));
    }
    announce(*slot.run, state);
  }

  void announce(const PlannedRun& run, const RunStatus& state) {
    job_.print(fmt::format("[{}/{}] {}  {}{}{}\n", ++ended_, total_, state.status, run.name,
                           state.detail.empty() ? "" : ": ", state.detail));
  }

  const Job& job_;
  const SweepPlan& plan_;
  SlurmQueue queue_;
  std::unique_ptr<RankLauncher> launcher_;
  std::deque<const PlannedRun*> waiting_;
  std::vector<Slot> slots_;
  std::size_t total_ = 0;
  std::size_t ended_ = 0;
};

}  // namespace

Strings run_command(const SweepPlan& plan, const PlannedRun& run) {
  const bool trains = plan.command == Command::train;
  return {this_program(), trains ? "train" : "consensus", "--config",
          plan.folder / run.name / request_file, trains ? "--resume" : "--overwrite"};
}

void run_locally(const Job& job, const SweepPlan& plan, const Settings& settings) {
  LocalRunner(job, plan, settings).run();
}

}  // namespace gossip::app
