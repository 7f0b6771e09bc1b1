#include <gossip/launcher.hpp>
#include <gossip/text.hpp>

#include <array>
#include <cstdlib>

namespace gossip {

std::optional<Launcher> find_launcher() {
  struct Sign {
    const char* launcher;
    const char* ranks;
    const char* also;  // a second variable, where the first is too common a name to trust
  };
  // Innermost first: mpirun under Slurm inherits the variables of the step that runs its daemon.
  constexpr std::array<Sign, 5> signs{{
      {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"},
      {"mpirun", "PMI_SIZE", "MPI_LOCALNRANKS"},
      {"torchrun", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
      {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
      {"mpirun", "PMI_SIZE", "PMI_RANK"},
  }};
  for (const Sign& sign : signs) {
    const char* const text = std::getenv(sign.ranks);
    if (text == nullptr || std::getenv(sign.also) == nullptr) continue;
    if (const std::optional<std::int64_t> ranks = parse_integer(text); ranks && *ranks > 0) {
      return Launcher{sign.launcher, static_cast<int>(*ranks)};
    }
  }
  return std::nullopt;
}

int restart_count() {
  const char* const text = std::getenv("GOSSIP_RESTART_COUNT");
  return static_cast<int>(parse_integer(text != nullptr ? text : "").value_or(0));
}

}  // namespace gossip
