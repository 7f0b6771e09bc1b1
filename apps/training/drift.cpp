#include "training/drift.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace gossip::app {
namespace {

/// Returns the changes that would keep the workers closer together, the most effective first.
std::vector<std::string> remedies(const Settings& settings, const ResolvedOptions& resolved) {
  std::vector<std::string> all;
  if (const double gamma = resolved.consensus_stepsize.value_or(1); gamma < 0.6) {
    const bool could_be_larger = resolved.compressor.starts_with("int") ||
                                 resolved.compressor.starts_with("rotated-sign") ||
                                 resolved.compressor == "none";
    if (!could_be_larger) {
      all.push_back(fmt::format(
          "use --compressor int4, int2 or rotated-sign with choco, since a consensus step size of "
          "{:.2g} mixes slowly",
          gamma));
    } else if (settings.consensus_stepsize) {
      all.emplace_back("raise --consensus-stepsize, or leave it at auto");
    }
  }
  if (!resolved.outer_optimizer.empty() && !resolved.topology.empty()) {
    all.emplace_back("give the outer optimizer more :rounds");
  }
  if (settings.local_steps > 1) all.emplace_back("lower --local-steps");
  const std::int64_t others = settings.workers.value_or(1) / resolved.group_size - 1;
  if (!resolved.topology.empty() && resolved.peers < others) {
    all.emplace_back("use more --peers or a better connected --topology");
  }
  all.emplace_back("lower --lr");
  return all;
}

}  // namespace

std::optional<std::string> check_drift(double average_loss, double mean_own_loss, std::int64_t step,
                                       const Settings& settings, const ResolvedOptions& resolved) {
  // The absolute margin keeps a loss near 0 from raising the warning.
  constexpr double relative_margin = 0.05;
  constexpr double absolute_margin = 0.02;
  const double margin = std::max(absolute_margin, relative_margin * mean_own_loss);
  if (!std::isfinite(average_loss) || !(average_loss > mean_own_loss + margin)) return std::nullopt;
  return fmt::format(
      "{}: after step {} the average model has a test loss of {:.4g}, and their own models have "
      "{:.4g}; {}",
      drift_warning_start, step, average_loss, mean_own_loss,
      fmt::join(remedies(settings, resolved), "; or "));
}

}  // namespace gossip::app
