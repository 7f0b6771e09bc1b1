#include "system/fault_tolerance.hpp"

#include "system/environment.hpp"

#include <gossip/error.hpp>
#include <gossip/launcher.hpp>

#include <fmt/format.h>

#include <cstdlib>

namespace gossip::app {
namespace {

// The detector gets no thread of its own, because the library's progress thread already drives it.
// Unlike that thread, it would keep running in an excluded rank, and accuse healthy ones.
std::map<std::string, std::string> detector_parameters(std::optional<double> timeout) {
  constexpr double heartbeats_per_timeout = 10;
  const double seconds = timeout.value_or(default_failure_timeout);
  return {{"mpi_ft_detector", "true"},
          {"mpi_ft_detector_period", fmt::to_string(seconds / heartbeats_per_timeout)},
          {"mpi_ft_detector_timeout", fmt::to_string(seconds)}};
}

}  // namespace

Strings fault_tolerance_flags(std::optional<double> timeout) {
  if (!mpi_has_fault_tolerance()) {
    throw InputError(fmt::format(
        "--on-failure continue needs the fault tolerance (ULFM) of Open MPI 5, which {} lacks; "
        "build with scripts/build-ulfm, or drop the flag to restart the job after a failure",
        mpi_library()));
  }
  Strings flags{"--with-ft", "ulfm", "--mca", "pml", "ob1", "-x", exit_file_variable};
  for (const auto& [name, value] : detector_parameters(timeout))
    flags.insert(flags.end(), {"--mca", name, value});
  return flags;
}

void configure_failure_detector(std::optional<double> timeout) {
  if (!timeout && !from_environment("OMPI_MCA_mpi_ft_detector").empty()) return;
  for (const auto& [name, value] : detector_parameters(timeout))
    setenv(("OMPI_MCA_" + name).c_str(), value.c_str(), /*overwrite=*/1);
}

}  // namespace gossip::app
