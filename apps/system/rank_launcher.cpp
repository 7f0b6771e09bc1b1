#include "system/rank_launcher.hpp"

#include "system/environment.hpp"
#include "system/folder_lock.hpp"
#include "system/host_file.hpp"
#include "system/slurm.hpp"

#include <gossip/catalogue.hpp>
#include <gossip/error.hpp>
#include <gossip/launcher.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>

namespace gossip::app {
namespace {

bool is_this_machine(const std::string& host) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return host == "localhost" || host == "127.0.0.1" || host == name.data();
}

int slots_on(const std::vector<Host>& hosts) {
  std::int64_t slots = 0;
  for (const Host& host : hosts) slots += host.slots;
  return static_cast<int>(std::min<std::int64_t>(slots, 1 << 30));
}

std::optional<int> number_in_environment(const char* name) {
  const std::optional<std::int64_t> number = parse_integer(from_environment(name));
  return number && *number > 0 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

/// Returns the working nodes of this Slurm job, each with its share of the workers. The result is
/// empty outside a job, and until a node fails.
std::vector<Host> nodes_left_of_job(int workers) {
  const std::optional<int> allocated = number_in_environment("SLURM_JOB_NUM_NODES");
  const std::optional<Strings> nodes = allocated ? slurm::working_nodes() : std::nullopt;
  std::vector<Host> left;
  if (!allocated || !nodes || std::ssize(*nodes) >= *allocated) return left;
  for (const std::string& node : *nodes)
    left.push_back({node, (workers + *allocated - 1) / *allocated});
  return left;
}

enum class MpiFamily { open_mpi, intel, mpich };

std::optional<MpiFamily> family_named_in(const std::string& text) {
  const auto names = [&](const char* word) { return text.find(word) != std::string::npos; };
  if (names("Open MPI") || names("OpenRTE")) return MpiFamily::open_mpi;
  if (names("Intel(R) MPI")) return MpiFamily::intel;
  if (names("HYDRA")) return MpiFamily::mpich;
  return std::nullopt;
}

/// The mpirun on the PATH may belong to the launched program's MPI rather than to this program's,
/// so the linked library decides only if mpirun does not identify itself.
MpiFamily family_of_mpirun() {
  const MpiFamily linked = family_named_in(mpi_library()).value_or(MpiFamily::mpich);
  if (!find_program("mpirun")) return linked;
  return family_named_in(capture({"mpirun", "--version"}).output).value_or(linked);
}

class Mpirun final : public RankLauncher {
 public:
  explicit Mpirun(std::string host_file)
      : host_file_(std::move(host_file)), family_(family_of_mpirun()) {}
  /// Uses that program, which is Open MPI's, and passes it the flags whenever it starts the job.
  Mpirun(std::string host_file, std::string program, Strings flags)
      : host_file_(std::move(host_file)),
        family_(MpiFamily::open_mpi),
        program_(std::move(program)),
        flags_(std::move(flags)) {}

  [[nodiscard]] std::optional<int> default_workers() const override {
    if (host_file_.empty()) return number_in_environment("SLURM_NTASKS");
    return slots_on(read_host_file(host_file_));
  }

  int find_slots(int workers) override {
    constexpr double timeout_seconds = 30;
    hosts_.clear();
    if (host_file_.empty()) {
      if (!flags_.empty()) hosts_ = nodes_left_of_job(workers);
      return hosts_.empty() ? workers : std::min(workers, slots_on(hosts_));
    }
    for (const Host& host : read_host_file(host_file_)) {
      if (slots_on(hosts_) >= workers) break;
      Strings probe = command_on({host}, 1);
      probe.emplace_back("true");
      if (is_this_machine(host.name) || capture(probe, timeout_seconds).status == 0)
        hosts_.push_back(host);
    }
    return std::min(workers, slots_on(hosts_));
  }

  [[nodiscard]] Strings command(int workers) const override {
    Strings words = command_on(hosts_, workers);
    words.insert(words.end(), flags_.begin(), flags_.end());
    return words;
  }

 private:
  [[nodiscard]] Strings command_on(const std::vector<Host>& hosts, int workers) const {
    Strings words{program_, "-n", std::to_string(workers)};
    // Bound to one core, a rank would share it with its progress thread. Intel MPI ignores the
    // flag, and divides all cores among the ranks.
    if (family_ != MpiFamily::intel) words.insert(words.end(), {"--bind-to", "none"});
    const bool is_open_mpi = family_ == MpiFamily::open_mpi;
    if (is_open_mpi) {
      words.insert(words.end(), {"--oversubscribe", "-x", "GOSSIP_RESTART_COUNT", "-x",
                                 FolderLock::launch_variable});
      if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
    }
    Strings listed;
    for (const Host& host : hosts) {
      if (family_ == MpiFamily::intel) {
        listed.insert(listed.end(), std::min(host.slots, workers), host.name);  // It has no NAME:N.
      } else {
        listed.push_back(fmt::format("{}:{}", host.name, host.slots));
      }
    }
    if (listed.empty()) return words;
    if (family_ == MpiFamily::intel) words.insert(words.end(), {"-ppn", "1"});
    words.insert(words.end(),
                 {is_open_mpi ? "--host" : "-hosts", fmt::to_string(fmt::join(listed, ","))});
    return words;
  }

  std::string host_file_;
  MpiFamily family_;
  std::string program_ = "mpirun";
  Strings flags_;
  std::vector<Host> hosts_;
};

class Srun final : public RankLauncher {
 public:
  explicit Srun(std::string plugin) : plugin_(std::move(plugin)) {}

  [[nodiscard]] std::optional<int> default_workers() const override {
    return number_in_environment("SLURM_NTASKS");
  }

  int find_slots(int workers) override {
    const std::vector<Host> left = nodes_left_of_job(workers);
    survivors_.clear();
    for (const Host& node : left) survivors_.push_back(node.name);
    return left.empty() ? workers : std::min(workers, slots_on(left));
  }

  [[nodiscard]] bool starts_slurm_step() const override { return true; }

  [[nodiscard]] Strings command(int workers) const override {
    Strings words{"srun", fmt::format("--ntasks={}", workers), "--kill-on-bad-exit=1",
                  "--export=ALL"};
    if (!plugin_.empty()) words.push_back("--mpi=" + plugin_);
    // Started from another step, such as a shell, srun would wait for that step's cores.
    if (!from_environment("SLURM_STEP_ID").empty()) words.emplace_back("--overlap");
    // srun does not inherit the job's --cpus-per-task. The flag limits the step to that many cores,
    // so it is passed only if the user has asked for it.
    std::optional<int> cores = number_in_environment("SRUN_CPUS_PER_TASK");
    if (!cores) cores = number_in_environment("SLURM_CPUS_PER_TASK");
    if (cores) words.push_back(fmt::format("--cpus-per-task={}", *cores));
    words.emplace_back(cores > 1 ? "--cpu-bind=cores" : "--cpu-bind=none");
    if (!survivors_.empty()) {
      const auto used =
          survivors_.begin() + std::min<std::ptrdiff_t>(workers, std::ssize(survivors_));
      words.push_back(fmt::format("--nodes={}", used - survivors_.begin()));
      words.push_back(fmt::format("--nodelist={}", fmt::join(survivors_.begin(), used, ",")));
    }
    return words;
  }

 private:
  std::string plugin_;
  Strings survivors_;  // It stays empty until a node fails.
};

void check_launcher_name(const std::string& name) {
  if (name != "auto" && name != "mpirun" && name != "srun") {
    refuse_unknown("launcher", name, {"auto", "mpirun", "srun"});
  }
}

}  // namespace

std::unique_ptr<RankLauncher> make_fault_tolerant_launcher(const std::string& name,
                                                           const std::string& host_file,
                                                           Strings flags) {
  check_launcher_name(name);
  if (name == "srun") {
    throw InputError(
        "MPI's fault tolerance does not work under srun; drop --launcher, since mpirun also runs "
        "inside a Slurm job");
  }
  // scripts/build-ulfm puts its mpirun beside this program, since the PATH usually has another.
  const std::optional<std::filesystem::path> own =
      find_program(std::filesystem::path(this_program()).replace_filename("mpirun"));
  return std::make_unique<Mpirun>(host_file, own.value_or("mpirun"), std::move(flags));
}

std::unique_ptr<RankLauncher> make_rank_launcher(const std::string& name,
                                                 const std::string& host_file) {
  check_launcher_name(name);
  if (name == "srun" && !host_file.empty()) {
    throw InputError("srun takes its nodes from Slurm; drop --hostfile, or use --launcher mpirun");
  }
  const bool in_job = !slurm::this_job().empty() && host_file.empty() && find_program("srun");
  if (name == "srun" || (name == "auto" && in_job)) {
    std::string plugin = slurm::mpi_plugin();
    if (name == "srun" || !plugin.empty()) return std::make_unique<Srun>(std::move(plugin));
  }
  return std::make_unique<Mpirun>(host_file);
}

}  // namespace gossip::app
