#include "system/slurm.hpp"

#include "system/starter.hpp"

#include <gossip/error.hpp>
#include <gossip/text.hpp>

#include <fmt/format.h>

#include <set>

namespace gossip::app::slurm {
namespace {

std::string ask(const Words& command) {
  const auto [status, text] = capture(command);
  if (status != 0) throw Error(fmt::format("'{}' failed: {}", shell_line(command), trim(text)));
  return std::string(trim(text));
}

std::string field_of_this_job(const char* format) {
  return ask({"squeue", "--noheader", "--jobs", this_job(), "--format", format});
}

}  // namespace

std::string this_job() {
  // One task of an array has the whole array's number as its own.
  const std::string task = from_environment("SLURM_ARRAY_TASK_ID");
  return task.empty() ? from_environment("SLURM_JOB_ID")
                      : from_environment("SLURM_ARRAY_JOB_ID") + "_" + task;
}

bool was_requeued() { return parse_integer(from_environment("SLURM_RESTART_COUNT")) > 0; }

std::string requeue_this_job() {
  if (this_job().empty()) return "not requeued, since this is no Slurm job";
  try {
    // A job that was cancelled must stay so, and one that Slurm has requeued must not be twice.
    if (field_of_this_job("%T") != "RUNNING") return "not requeued, since Slurm has ended the job";
    ask({"scontrol", "requeue", this_job()});
    return "requeued as job " + this_job();
  } catch (const Error& error) {
    return fmt::format("not requeued: {}", error.what());
  }
}

Words working_nodes() {
  const std::string listing = ask(
      {"sinfo", "--noheader", "--Node", "--nodes", field_of_this_job("%N"), "--format", "%N %t"});
  std::set<std::string> nodes;  // one in two partitions is listed twice
  for (const std::string& line : split(listing, '\n')) {
    const Words words = split(line, ' ');
    const std::string& state = words.back();
    const bool works =
        !state.ends_with('*') && !state.starts_with("down") && !state.starts_with("fail");
    if (words.size() == 2 && works) nodes.insert(words.front());
  }
  return {nodes.begin(), nodes.end()};
}

std::string submit(const Words& arguments) {
  Words command{"sbatch", "--parsable"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const auto [status, text] = capture(command);
  if (status != 0)
    throw InputError(
        fmt::format("sbatch refused the job: {}; check the [slurm] table", trim(text)));
  return split(split(trim(text), '\n').back(), ';')
      .front();  // after any warnings, and before the cluster
}

std::map<std::string, std::string> live_jobs() {
  std::map<std::string, std::string> jobs;
  for (const std::string& line :
       split(ask({"squeue", "--noheader", "--me", "--array", "--format", "%i %T"}), '\n')) {
    if (const Words words = split(line, ' '); words.size() == 2) jobs[words[0]] = words[1];
  }
  return jobs;
}

std::string mpi_plugin() {
  std::string wanted = is_open_mpi() ? "pmix" : "pmi2";
  return capture({"srun", "--mpi=list"}).text.find(wanted) != std::string::npos ? wanted : "";
}

}  // namespace gossip::app::slurm
