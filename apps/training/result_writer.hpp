#pragma once

#include "records/throughput.hpp"
#include "training/checkpointer.hpp"

namespace gossip::app {

/// How a run has ended.
struct EndOfRun {
  std::string_view status;
  std::string error;
  bool is_resumable = false;
  // These two are used only if the status is "done".
  Evaluation evaluation;
  std::string_view model_file;
};

/// Writes a run's final model and summary.json, from the parts of the training loop.
struct ResultWriter {
  /// Collective.
  void write(const EndOfRun& outcome) const;

  Communicator& world;
  const Settings& settings;
  const Task& task;
  RunFolder& folder;
  LocalTrainer& trainer;
  MetricsLogger& logger;
  Checkpointer& checkpointer;
  ThroughputMeter& throughput;
  const std::vector<ResolvedOptions>& resolved;

 private:
  [[nodiscard]] Json summarise(const EndOfRun& outcome, std::uint64_t all_bits) const;
};

}  // namespace gossip::app
