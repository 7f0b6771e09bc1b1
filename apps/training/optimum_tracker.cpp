#include "training/optimum_tracker.hpp"

#include "training/optimum_solver.hpp"

#include <fmt/format.h>

namespace gossip::app {

void OptimumTracker::find(FailureHandler& failures, MetricsLogger& logger) {
  if (!objective_) return;
  optimum_ = objective_->known_optimum();
  if (!objective_->needs_solver()) return;
  // Of all that defines f, only the weight decay may change on a resume.
  std::optional<SolvedOptimum>& solved = run_state_.solved_optimum;
  if (solved && solved->weight_decay == objective_->l2()) {
    optimum_ = {solved->value, solved->error_bound};
    return;
  }

  logger.print("solving for the optimum f*; give its value to --optimum to skip this");
  failures.run_collective([&] {
    optimum_ = solve_for_optimum(world_, *objective_,
                                 [&](const std::string& line) { logger.print(line); });
  });
  const double error_bound = *optimum_->error_bound;
  if (std::isfinite(error_bound)) solved = {objective_->l2(), optimum_->value, error_bound};
  if (error_bound <= optimum_tolerance) return;
  const std::string warning = fmt::format(
      "the solver stopped short of the optimum, so f - f* may be too low by up to {:.1e}; raise "
      "--weight-decay, scale the features, or give --optimum the known value",
      error_bound);
  run_state_.warn(world_, warning);
}

void OptimumTracker::check(const Evaluation& evaluation, std::int64_t step) {
  // This allows for another solver's tolerance, and for the rounding of the data to float32.
  constexpr double margin = 1e-7;
  if (!optimum_ || optimum_->error_bound) return;
  const double value = evaluation.objective->value;
  if (!(value < optimum_->value - margin * std::abs(optimum_->value))) return;
  const std::string start = fmt::format("--optimum {} is not the minimum", optimum_->value);
  if (run_state_.has_warned(start)) return;
  run_state_.warn(
      world_,
      fmt::format("{}: the objective is {} after step {}; correct it, or use --optimum solve",
                  start, value, step));
}

}  // namespace gossip::app
