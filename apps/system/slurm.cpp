#include "system/slurm.hpp"

#include "system/environment.hpp"
#include "system/stop_signals.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/util/text.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

namespace gossip::app::slurm {
namespace {

/// Returns the lines of the command's output, and throws an Error if it fails.
Strings query_lines(const Strings& command) {
  // These variables hold the user's filters, which would hide jobs and nodes.
  const CommandResult reply = query({.command = command, .unset = {"SQUEUE_", "SINFO_"}});
  if (reply.status != 0)
    throw Error(fmt::format("'{}' failed: {}", shell_line(command), reply.failure_reason()));
  Strings lines = split(reply.output, '\n');
  std::erase_if(lines, [](const std::string& line) {
    return line.empty() || line.starts_with("CLUSTER: ");  // --noheader leaves this in.
  });
  return lines;
}

Strings query_lines_or_empty(const Strings& command) {
  try {
    return query_lines(command);
  } catch (const Error&) {
    return {};
  }
}

/// Returns an empty string if squeue fails. Without --all, squeue leaves out hidden partitions.
std::string field_of_this_job(const char* format) {
  const Strings lines = query_lines_or_empty(
      {"squeue", "--noheader", "--all", "--jobs", this_job(), "--format", format});
  return lines.empty() ? "" : lines.front();
}

}  // namespace

std::string this_job() {
  // One task of an array has the ID of the array as its job ID, so the task must be named.
  const std::string task = from_environment("SLURM_ARRAY_TASK_ID");
  return task.empty() ? from_environment("SLURM_JOB_ID")
                      : from_environment("SLURM_ARRAY_JOB_ID") + "_" + task;
}

std::int64_t requeue_count() {
  return parse_integer(from_environment("SLURM_RESTART_COUNT")).value_or(0);
}

std::string requeue_this_job() {
  if (this_job().empty()) return "not requeued, since this is not a Slurm job";
  // A cancelled job must stay cancelled, and one that Slurm has requeued must not be requeued
  // twice. Slurm ends both with SIGTERM, so that signal decides if the state is unknown.
  const std::string state = field_of_this_job("%T");
  if (state.empty() ? has_received_sigterm() : state != "RUNNING")
    return "not requeued, since Slurm has ended the job";
  try {
    query_lines({"scontrol", "requeue", this_job()});
    return "requeued as job " + this_job();
  } catch (const Error& error) {
    return fmt::format("not requeued: {}", error.what());
  }
}

std::optional<Strings> working_nodes() {
  const std::string allocated = field_of_this_job("%N");
  if (allocated.empty()) return std::nullopt;
  std::set<std::string> nodes;  // A node in two partitions is listed twice.
  for (const std::string& line : query_lines_or_empty(
           {"sinfo", "--noheader", "--all", "--Node", "--nodes", allocated, "--format", "%N %t"})) {
    const Strings words = split(line, ' ');
    const std::string& state = words.back();
    const bool works =
        !state.ends_with('*') && !state.starts_with("down") && !state.starts_with("fail");
    if (words.size() == 2 && works) nodes.insert(words.front());
  }
  // At least the node that runs this program works, so an empty list means that Slurm hides nodes.
  if (nodes.empty()) return std::nullopt;
  return Strings(nodes.begin(), nodes.end());
}

Submission submit(const Strings& arguments) {
  Process::Request request{{"sbatch", "--parsable"}};
  request.command.insert(request.command.end(), arguments.begin(), arguments.end());
  // The new job would inherit these from the current one, and its srun would obey them.
  if (!this_job().empty()) {
    request.unset = {"SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_CPU_BIND",
                     "SLURM_MEM_PER_",      "SLURM_NTASKS_PER_",   "SLURM_STEP_"};
  }
  const CommandResult reply = query(request);
  if (reply.status != 0) {
    throw InputError(
        fmt::format("sbatch refused the job: {}; check the [slurm] table", reply.failure_reason()));
  }
  // A site's wrapper may print lines of its own around "JOB" or "JOB;CLUSTER".
  for (const std::string& line : split(reply.output, '\n')) {
    const Strings fields = split(line, ';');
    if (parse_integer(fields.front())) return {fields[0], fields.size() > 1 ? fields[1] : ""};
  }
  throw Error(
      fmt::format("sbatch printed no job number ('{}'); check squeue before you submit again",
                  trim(reply.output + reply.errors)));
}

std::map<std::string, std::string> active_jobs(const std::string& cluster) {
  Strings command{"squeue", "--noheader", "--all", "--me", "--array", "--format", "%i %T"};
  if (!cluster.empty()) command.push_back("--clusters=" + cluster);
  std::map<std::string, std::string> jobs;
  for (const std::string& line : query_lines(command)) {
    if (const Strings words = split(line, ' '); words.size() == 2) jobs[words[0]] = words[1];
  }
  return jobs;
}

std::string mpi_plugin() {
  if (std::string chosen = from_environment("SLURM_MPI_TYPE"); !chosen.empty()) return chosen;
  const std::string library = mpi_library();
  const std::string wanted = library.starts_with("Open MPI")             ? "pmix"
                             : library.find("CRAY") != std::string::npos ? "cray_shasta"
                                                                         : "pmi2";
  // Older versions of srun list on stderr, where a plugin that fails to load is named too.
  const Strings lines = split(capture({"srun", "--mpi=list"}).output, '\n');
  const bool is_listed = std::ranges::any_of(lines, [&](const std::string& line) {
    return line.find(wanted) != std::string::npos && line.find("error") == std::string::npos;
  });
  return is_listed ? wanted : "";
}

WarningListener::WarningListener() {
  if (this_job().empty() || !find_program("srun")) return;
  const int null_device = open("/dev/null", O_WRONLY | O_CLOEXEC);
  step_.emplace(
      Process::Request{.command = {"srun", "--overlap", "--nodes=1", "--ntasks=1", "--mpi=none",
                                   "--job-name=gossip-signal", "sleep", "infinity"},
                       .output = null_device});
  close(null_device);
}

bool WarningListener::has_received() {
  const std::optional<int> status = step_ ? step_->wait(0) : std::nullopt;
  if (!status) return has_received_;
  step_.reset();
  const int signal = *status - 128;
  has_received_ = signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGTERM || signal == SIGINT;
  if (!has_received_) {
    fmt::print(stderr,
               "warning: the job step that listens for Slurm's --signal ended with status {}; "
               "submit with --signal=B:USR1@120, and start this command with exec\n",
               *status);
  }
  return has_received_;
}

}  // namespace gossip::app::slurm
