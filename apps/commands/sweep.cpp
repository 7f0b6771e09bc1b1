#include "commands/commands.hpp"
#include "sweep/runners.hpp"
#include "sweep/standing.hpp"

#include <fmt/format.h>

#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

/// What is not run as the file has it.
std::string exceptions(const SweepPlan& plan) {
  std::string text;
  for (const auto& [name, reason] : plan.skipped)
    text += fmt::format("{:<12}{}: {}\n", "skipped", name, reason);
  for (const auto& [path, change] : plan.outdated) {
    text += fmt::format("{:<12}{}: {}; the old run goes to superseded/\n", "changed",
                        path.filename().string(), change);
  }
  return text;
}

struct Overview {
  std::vector<std::string> statuses;
  std::string lines;
};

Overview look_at(const SweepPlan& plan, bool is_laid_out) {
  Overview overview;
  Queue queue;
  for (const PlannedRun& run : plan.runs) {
    const auto [status, detail] =
        standing_of(is_laid_out ? plan.folder / run.name : run.found, queue);
    overview.statuses.push_back(status);
    overview.lines += fmt::format(
        "{:<12}{}{}{}\n", status, run.name, detail.empty() ? "" : ": " + detail,
        run.twins.empty() ? ""
                          : fmt::format(" (stands for {} combinations)", run.twins.size() + 1));
  }
  return overview;
}

std::string totals(const SweepPlan& plan, const Overview& overview) {
  return fmt::format("{} runs: {}; {} skipped\n", plan.runs.size(),
                     plan.runs.empty() ? "none" : tally(overview.statuses), plan.skipped.size());
}

bool is_any_live(const Overview& overview) {
  return std::ranges::any_of(overview.statuses,
                             [](const std::string& status) { return Standing{status}.is_live(); });
}

/// Returns when no run is queued or running. A Slurm that is busy or restarting gets some minutes.
Overview wait_for(const SweepPlan& plan) {
  constexpr double most_unknown_seconds = 600;
  double unknown_seconds = 0;
  for (double nap = 1;; nap = std::min(60.0, 1.1 * nap)) {
    Overview overview = look_at(plan, /*is_laid_out=*/true);
    const bool is_unknown = std::ranges::count(overview.statuses, "unknown") > 0;
    if (!is_unknown && !is_any_live(overview)) return overview;
    unknown_seconds = is_unknown ? unknown_seconds + nap : 0;
    if (unknown_seconds > most_unknown_seconds)
      throw Error("squeue has failed for ten minutes; the jobs are left alone, see --status");
    std::this_thread::sleep_for(std::chrono::duration<double>(nap));
  }
}

}  // namespace

void sweep(Job& job, Settings settings) {
  if (settings.operands.size() != 1)
    throw InputError("give one sweep file, as in: gossip sweep FILE.toml --out DIR");
  const std::string& launcher = settings.launcher;
  if (launcher != "simulate" && launcher != "mpirun" && launcher != "slurm") {
    refuse_unknown("launcher", launcher, {"simulate", "mpirun", "slurm"});
  }
  const SweepFile file(settings.operands.front());
  const Words options = sbatch_options(file.slurm());
  const fs::path out = settings.out == "auto" ? "runs" / fs::path(settings.operands.front()).stem()
                                              : fs::path(settings.out);
  const fs::path folder = (fs::absolute(out) / "").lexically_normal().parent_path();
  const SweepPlan plan = plan_sweep(file, folder, launcher);
  job.print(exceptions(plan));
  if (settings.dry_run || settings.status) {
    const Overview overview = look_at(plan, /*is_laid_out=*/false);
    return job.print(overview.lines + totals(plan, overview));
  }
  refuse_launcher("'gossip sweep' starts its runs itself; run it alone, with --launcher");
  if (plan.runs.empty()) throw InputError("no combination can run; mend what is listed above");
  if (const char* program = launcher == "slurm" ? "sbatch" : "mpirun";
      launcher != "simulate" && !find_program(program)) {
    throw InputError(fmt::format("there is no {} here; use another --launcher", program));
  }

  make_folder(folder);
  const FolderLock lock(folder);
  lay_out(plan);
  job.print(totals(plan, look_at(plan, /*is_laid_out=*/true)));
  if (launcher == "slurm") {
    submit_arrays(job, plan, settings, options);
  } else {
    run_here(job, plan, settings);
  }
  const Overview overview = settings.wait ? wait_for(plan) : look_at(plan, /*is_laid_out=*/true);
  job.print(totals(plan, overview));
  if (std::cmp_equal(std::ranges::count(overview.statuses, "failed"), plan.runs.size())) {
    throw InputError("every run has failed; --status gives the causes");
  }
  const bool may_be_live =
      is_any_live(overview) || std::ranges::count(overview.statuses, "unknown") > 0;
  job.print(may_be_live ? "--status shows where they stand\n"
                        : "next: " + shell_line({"gossip", "report", out}) + '\n');
}

}  // namespace gossip::app
