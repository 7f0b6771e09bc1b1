#pragma once

#include "models/model.hpp"
#include "training/cluster_model.hpp"
#include "training/course.hpp"
#include "training/recorder.hpp"

#include <gossip/optimizer.hpp>

namespace gossip::app {

/// What workers tell each other by vote.
namespace flags {
constexpr std::uint32_t diverged = 1;
constexpr std::uint32_t signalled = 2;
constexpr std::uint32_t checkpoint_due = 4;
}  // namespace flags

class Stopwatch {
 public:
  explicit Stopwatch(const Communicator& world) : world_(world) {}

  /// The seconds since the last lap.
  double lap() {
    const double start = std::exchange(last_, world_.now());
    return last_ - start;
  }

 private:
  const Communicator& world_;
  double last_ = world_.now();
};

/// One worker's model, optimizer and place in the data, and the step that moves all three.
class Learner {
 public:
  /// Collective.
  Learner(Communicator& world, const Settings& settings, const Material& material);

  struct Step {
    Work work;
    std::uint32_t flags = 0;
  };
  Step step();

  /// Raises the flag if that score shows divergence, and returns whether it does.
  bool watch(const Score& score);
  /// Collective.
  std::string explain_divergence();

  [[nodiscard]] Model& model() const { return *model_; }
  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }
  [[nodiscard]] Course& course() { return course_; }
  [[nodiscard]] const Position& at() const { return course_.at(); }
  [[nodiscard]] bool has_virtual_clock() const { return cluster_.is_virtual(world_); }

  /// Of `--init`.
  std::vector<std::string> notes;

 private:
  /// The next step's samples, or those of the one after it, in the pieces that the model takes.
  void cut_batches(std::vector<Batch>& pieces, bool later);
  void take_gradient(Work& work, Stopwatch& stopwatch);

  Communicator& world_;
  const Settings& settings_;
  const Material& material_;
  const ClusterModel cluster_;
  std::unique_ptr<Model> model_;
  Optimizer optimizer_;
  const LrSchedule rates_;
  Course course_;
  std::vector<std::size_t> samples_;
  std::vector<Batch> batches_;
  std::vector<Batch> upcoming_;  // which the model has been told of
  std::int64_t upcoming_step_ = -1;
  std::int64_t first_bad_step_ = std::numeric_limits<std::int64_t>::max();
  double first_bad_loss_ = 0;
};

std::size_t count_parameters(const Model& model);

}  // namespace gossip::app
