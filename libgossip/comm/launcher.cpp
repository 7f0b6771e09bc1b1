#include "libgossip/comm/launcher.hpp"

#include <gossip/launcher.hpp>
#include <gossip/util/text.hpp>

#include <unistd.h>

#include <array>
#include <cstdlib>

namespace gossip {
namespace {

std::string_view variable(const char* name) {
  const char* const text = std::getenv(name);
  return text != nullptr ? text : "";
}

int number_in(const char* name) {
  return static_cast<int>(parse_integer(variable(name)).value_or(0));
}

/// The environment variables by which a launcher is recognised.
struct LauncherVariables {
  const char* launcher;
  const char* marker;
  const char* rank;
  const char* ranks;  // It is null if the launcher does not publish the number of ranks.
};

// The innermost launcher comes first, since its ranks inherit the variables of those around it.
constexpr std::array<LauncherVariables, 8> launchers{{
    {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"mpirun", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE"},
    {"mpirun", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {"flux", "FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"a PMI launcher", "PMIX_RANK", "PMIX_RANK", nullptr},
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"mpirun", "PMI_RANK", "PMI_RANK", "PMI_SIZE"},
}};

// Some launchers set only a rank: Cray's PALS and ALPS, and Hydra with -pmi-port.
constexpr std::array rank_only_variables{"PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"};

}  // namespace

bool is_under_srun_shell() {
  // Only with --pty does a task lead a session, and only an interactive shell gives each command
  // a process group of its own.
  const pid_t session = getsid(0);
  return session > 0 && number_in("SLURM_TASK_PID") == session && getpgrp() != session;
}

std::optional<Launcher> find_launcher() {
  // PMIX_RANK is also set by srun, and by Open MPI 4 in a process that no launcher has started.
  const bool pmix_is_launchers = !variable("PMIX_NAMESPACE").starts_with("slurm.pmix") &&
                                 variable("OMPI_MCA_ess") != "singleton";
  for (const LauncherVariables& variables : launchers) {
    if (variable(variables.marker).empty()) continue;
    if (variables.ranks == nullptr) {
      if (pmix_is_launchers) return Launcher{variables.launcher, 0, number_in(variables.rank)};
    } else if (const int ranks = number_in(variables.ranks); ranks > 0) {
      if (std::string_view(variables.launcher) == "srun" && is_under_srun_shell())
        return std::nullopt;
      return Launcher{variables.launcher, ranks, number_in(variables.rank)};
    }
  }
  for (const char* rank : rank_only_variables) {
    if (!variable(rank).empty()) return Launcher{"a PMI launcher", 0, number_in(rank)};
  }
  return std::nullopt;
}

int restart_count() { return number_in("GOSSIP_RESTART_COUNT"); }

}  // namespace gossip
