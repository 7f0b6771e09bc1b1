#pragma once

#include "training/local_trainer.hpp"
#include "training/run_state.hpp"

namespace gossip::app {

/// Adapts a run to the workers that are left after a failure. The library rebuilds the optimizer;
/// this reshards the data, moves the run's folder to the new rank 0, and records the failure.
class FailureHandler {
 public:
  FailureHandler(Communicator& world, LocalTrainer& trainer, MetricsLogger& logger,
                 RunState& run_state);

  /// Collective. Acts as `Communicator::retry_on_failure`, and first adapts the run if workers have
  /// failed. So `work` may write to the run's folder.
  void run_collective(const std::function<void()>& work);
  /// Collective if the last call into the library has removed workers. It then adapts the run.
  void adapt_if_needed();
  /// Adds the graph and the step size with which the survivors continue to the latest record.
  void record_new_plan(const ResolvedOptions& resolved);

 private:
  [[nodiscard]] bool has_lost_workers() const { return world_.size() < std::ssize(members_); }
  void adapt();
  void record_failure();

  Communicator& world_;
  LocalTrainer& trainer_;
  MetricsLogger& logger_;
  RunState& run_state_;
  std::vector<int> members_;  // The run was last adapted to the workers with these initial ranks.
  std::int64_t last_failure_step_ = -1;
};

}  // namespace gossip::app
