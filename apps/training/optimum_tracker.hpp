#pragma once

#include "training/failure_handler.hpp"

namespace gossip::app {

/// Provides a run's f*, and warns if f - f* cannot be trusted. A checkpoint keeps the solver's
/// result, so that a resumed run need not solve again.
class OptimumTracker {
 public:
  OptimumTracker(Communicator& world, const DataSplits& splits, RunState& run_state)
      : world_(world), objective_(splits.objective), run_state_(run_state) {}

  /// Collective. Finds f*, if the run needs it.
  void find(FailureHandler& failures, MetricsLogger& logger);
  [[nodiscard]] const std::optional<Optimum>& optimum() const { return optimum_; }
  /// Warns, once per run, if an evaluation has disproved the f* that the user gave.
  void check(const Evaluation& evaluation, std::int64_t step);

 private:
  Communicator& world_;
  const std::optional<Objective>& objective_;
  RunState& run_state_;
  std::optional<Optimum> optimum_;
};

}  // namespace gossip::app
