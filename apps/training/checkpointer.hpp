#pragma once

#include "records/parameter_trace.hpp"
#include "records/sgp_log.hpp"
#include "training/local_trainer.hpp"
#include "training/run_state.hpp"

namespace gossip::app {

/// Claims the run's folder, resumes from its latest checkpoint if `--resume` is set, and saves new
/// checkpoints.
class Checkpointer {
 public:
  /// Collective. If the run cannot start, it throws before anything in the folder has changed.
  Checkpointer(Communicator& world, const Settings& settings, const DataSplits& splits,
               RunFolder& folder, LocalTrainer& trainer, MetricsLogger& logger);

  /// Collective. Saves a checkpoint. It may be repeated after a failure.
  void save();
  /// Is called once `save` has completed on all workers.
  void mark_as_saved();
  /// Returns true if the last checkpoint holds the run as it is now.
  [[nodiscard]] bool is_saved() const {
    return last_saved_ == std::pair(trainer_.position().step, run_state_.evaluated_step);
  }

  /// Collective. Returns, on rank 0, the bits that all workers have sent for any purpose.
  [[nodiscard]] std::uint64_t count_all_bits() const;

  /// Keeps the best model so far, until the next checkpoint or `write_best` writes it.
  void hold_best(std::string safetensors) { best_ = std::move(safetensors); }
  void write_best();

  [[nodiscard]] RunState& run_state() { return run_state_; }
  [[nodiscard]] ParameterTrace& trace() { return *trace_; }
  [[nodiscard]] std::optional<SgpLog>& sgp_log() { return sgp_log_; }

 private:
  void restore(const LoadResult& restored, const Json& saved);

  Communicator& world_;
  const Settings& settings_;
  RunFolder& folder_;
  LocalTrainer& trainer_;
  MetricsLogger& logger_;
  std::string data_fingerprint_;
  RunState run_state_;
  std::optional<ParameterTrace> trace_;
  std::optional<SgpLog> sgp_log_;
  std::string best_;
  /// The step of the last checkpoint, and the last step that had been evaluated by then.
  std::pair<std::int64_t, std::int64_t> last_saved_{-1, -1};
};

}  // namespace gossip::app
