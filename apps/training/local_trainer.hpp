#pragma once

#include "models/model.hpp"
#include "records/metrics_logger.hpp"
#include "training/cluster_model.hpp"
#include "training/data_cursor.hpp"
#include "training/data_splits.hpp"
#include "training/divergence.hpp"
#include "training/loss_scaler.hpp"
#include "training/lr_schedule.hpp"

#include <gossip/optimizer.hpp>

namespace gossip::app {

/// The flags that a worker can raise, which the optimizer then delivers to all workers.
namespace flags {
constexpr std::uint32_t diverged = 1;
constexpr std::uint32_t signalled = 2;
constexpr std::uint32_t checkpoint_due = 4;
}  // namespace flags

class Stopwatch {
 public:
  explicit Stopwatch(const Communicator& world) : world_(world) {}

  /// Returns the seconds since the last lap.
  double lap() {
    const double start = std::exchange(last_, world_.now());
    return last_ - start;
  }

 private:
  const Communicator& world_;
  double last_ = world_.now();
};

/// One worker's model, optimizer and data cursor, and the training step that advances all three.
class LocalTrainer {
 public:
  /// Collective. Builds the model, loads `--init`, and creates the optimizer.
  LocalTrainer(Communicator& world, const Settings& settings, const DataSplits& splits);

  struct Step {
    StepStats stats;
    StepResult result;
  };
  Step step();
  /// Collective. After a failure, divides the rest of the epoch among the workers that are left.
  void reshard();

  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }
  [[nodiscard]] DivergenceDetector& divergence() { return divergence_; }
  /// It is empty without `--amp fp16`.
  [[nodiscard]] std::optional<LossScaler>& loss_scaler() { return loss_scaler_; }
  [[nodiscard]] DataCursor& cursor() { return cursor_; }
  [[nodiscard]] const Position& position() const { return cursor_.position(); }
  [[nodiscard]] bool has_virtual_clock() const { return cluster_.is_virtual(world_); }

  /// Warnings from loading the weights of `--init`.
  std::vector<std::string> notes;

 private:
  /// Splits the samples of the next step, or with `lookahead` of the one after it, into
  /// micro-batches.
  void prepare_batches(std::vector<Batch>& micro_batches, bool lookahead);
  /// Returns false if there is no usable gradient.
  bool compute_gradient(StepStats& stats, Stopwatch& stopwatch);
  /// Returns the weight of this worker's gradient that makes all samples of the step count equally.
  [[nodiscard]] double batch_weight() const;

  Communicator& world_;
  const Settings& settings_;
  const DataSplits& splits_;
  const ClusterModel cluster_;
  std::unique_ptr<Model> model_;
  Optimizer optimizer_;
  const int degree_;  // `--lr-scale degree` keeps to the graph that the job started on.
  LrSchedule lr_schedule_;
  DataCursor cursor_;
  std::vector<std::size_t> samples_;
  std::vector<Batch> batches_;
  std::vector<Batch> upcoming_;  // The model is prefetching these.
  std::int64_t upcoming_step_ = -1;
  const int group_size_ = optimizer_.resolved_options().group_size;
  const bool averages_gradients_ = optimizer_.resolved_options().shares_one_model;
  DivergenceDetector divergence_;
  std::optional<LossScaler> loss_scaler_;
};

std::size_t count_parameters(const Model& model);

}  // namespace gossip::app
