#include "system/starter.hpp"

#include "system/host_file.hpp"
#include "system/slurm.hpp"

#include <gossip/catalogue.hpp>
#include <gossip/error.hpp>
#include <gossip/text.hpp>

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

class Mpirun final : public Starter {
 public:
  explicit Mpirun(std::string host_file) : host_file_(std::move(host_file)) {}

  [[nodiscard]] std::optional<int> usual_workers() const override {
    if (host_file_.empty()) return number_in_environment("SLURM_NTASKS");
    return slots_on(read_host_file(host_file_));
  }

  int find_slots(int workers) override {
    constexpr double patience = 30;
    if (host_file_.empty()) return workers;
    hosts_.clear();
    for (const Host& host : read_host_file(host_file_)) {
      if (slots_on(hosts_) >= workers) break;
      Words probe = command_on({host}, 1);
      probe.emplace_back("true");
      if (is_this_machine(host.name) || capture(probe, patience).status == 0)
        hosts_.push_back(host);
    }
    return std::min(workers, slots_on(hosts_));
  }

  [[nodiscard]] Words command(int workers) const override { return command_on(hosts_, workers); }

 private:
  [[nodiscard]] Words command_on(const std::vector<Host>& hosts, int workers) const {
    // Bound to one core, a rank would share it with its progress thread.
    Words words{"mpirun", "-n", std::to_string(workers), "--bind-to", "none"};
    if (open_mpi_) {
      words.insert(words.end(), {"--oversubscribe", "-x", "GOSSIP_RESTART_COUNT"});
      if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
    }
    Words listed;
    for (const Host& host : hosts) listed.push_back(fmt::format("{}:{}", host.name, host.slots));
    if (!listed.empty()) {
      words.insert(words.end(),
                   {open_mpi_ ? "--host" : "-hosts", fmt::to_string(fmt::join(listed, ","))});
    }
    return words;
  }

  std::string host_file_;
  bool open_mpi_ = is_open_mpi();
  std::vector<Host> hosts_;
};

class Srun final : public Starter {
 public:
  explicit Srun(std::string plugin) : plugin_(std::move(plugin)) {}

  [[nodiscard]] std::optional<int> usual_workers() const override {
    return number_in_environment("SLURM_NTASKS");
  }

  int find_slots(int workers) override {
    const std::optional<int> allocated = number_in_environment("SLURM_JOB_NUM_NODES");
    if (!allocated) return workers;  // srun asks for its own
    survivors_ = slurm::working_nodes();
    const int left = static_cast<int>(survivors_.size());
    if (left < *allocated) return std::min(workers, (workers + *allocated - 1) / *allocated * left);
    survivors_.clear();
    return workers;
  }

  [[nodiscard]] Words command(int workers) const override {
    Words words{"srun", fmt::format("--ntasks={}", workers), "--kill-on-bad-exit=1",
                "--export=ALL"};
    if (!plugin_.empty()) words.push_back("--mpi=" + plugin_);
    // srun does not inherit this from sbatch.
    const int cores = number_in_environment("SLURM_CPUS_PER_TASK").value_or(1);
    words.push_back(fmt::format("--cpus-per-task={}", cores));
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
  Words survivors_;  // once a node is lost
};

}  // namespace

bool is_open_mpi() {
  if (!find_program("mpirun")) return true;
  return capture({"mpirun", "--version"}).text.find("HYDRA") == std::string::npos;
}

std::unique_ptr<Starter> make_starter(const std::string& name, const std::string& host_file) {
  if (name != "auto" && name != "mpirun" && name != "srun") {
    refuse_unknown("launcher", name, {"auto", "mpirun", "srun"});
  }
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
