#pragma once

#include "libgossip/algorithms/outer_optimizer.hpp"
#include "libgossip/algorithms/slowmo.hpp"
#include "libgossip/engine/node_group.hpp"

namespace gossip {

/// A plan in operation: one local optimizer and one algorithm for each bucket, and the parts that
/// combine with any algorithm, which are clipping, local steps, SlowMo and node groups. It owns no
/// state, so it can be dropped and rebuilt around the same buckets.
class ActivePlan {
 public:
  /// It does not communicate. `group` is null without node groups.
  ActivePlan(std::shared_ptr<const Plan> plan, Model& model, const SharedContext& shared,
             NodeGroup* group);

  [[nodiscard]] const Plan& plan() const { return *plan_; }
  /// Returns true if the plan has one worker, whose rounds would change nothing.
  static bool skips_all_rounds(const Plan& plan);

  /// Collective. Starts a run from the tensors' current values.
  void begin(bool workers_agree);
  /// Collective. Puts the plan `next` in operation, to continue this run. This object must not be
  /// used afterwards.
  std::unique_ptr<ActivePlan> switch_to(std::shared_ptr<const Plan> next);
  /// Is called when all workers' tensors have been set to one value, with no round in flight.
  void restart();

  /// Collective. Is called in place of `begin` after a failure.
  void recover();

  /// The two halves of a step. After a failure they may be taken under different plans.
  struct StepParts {
    bool local = true;
    bool mixing = true;
  };
  /// Takes the shared context's step. It has no gradients if the worker is idle, or if `skip_flag`
  /// points to a nonzero float in the back end's memory. Even if it throws a WorkerFailure, it has
  /// taken the local half.
  void step(double lr, const float* skip_flag, StepParts wanted);
  void update_step_counts();

  /// Calls a hook of each bucket's algorithm, and runs the work that it adds.
  template <class Hook, class... Arguments>
  void for_each_algorithm(const Hook& hook, const Arguments&... arguments) {
    for (Part& part : parts_) {
      std::invoke(hook, *part.algorithm, arguments...);
      part.context.run();
    }
  }

  /// Waits for all transfers for the last time. It runs no pass, since the tensors may be gone.
  void shut_down() {
    for (Part& part : parts_) part.algorithm->shut_down();
  }

  /// Collective. Adds this rank's share of the average model to a flat model of zeros.
  void contribute_to_average(const Buffer& model);
  /// Saves or loads the rounds in flight, whose transfers must have finished.
  void persist(Archive& archive);

 private:
  /// Everything that operates on one bucket.
  struct Part {
    Part(const Plan& plan, Bucket& bucket, const SharedContext& shared);

    std::unique_ptr<LocalOptimizer> optimizer;
    Context context;
    std::unique_ptr<Algorithm> algorithm =
        context.plan.outer ? make_outer_optimizer(context) : context.make_algorithm();
  };

  void set_slowmo_anchor(bool workers_agree);
  /// Makes the step's first pass carry the trainer's edits of 16-bit weights into their masters.
  void take_over_edits();
  [[nodiscard]] bool has_round() const;
  void select_gradients(double& lr, const float* skip_flag);
  /// Returns the trainer's gradients, unless they must be skipped for not being finite.
  Gradients& finite_gradients();
  /// Adds the check to the first pass that reads the trainer's memory.
  void check_finite(Vector values);
  /// Writes this worker's share of the average model where SlowMo expects it.
  void write_slowmo_share();

  std::shared_ptr<const Plan> plan_;
  Model& model_;
  SharedContext shared_;
  NodeGroup* group_;
  Tensors& trainer_tensors_ = group_ != nullptr ? group_->tensors() : model_.whole.tensors;
  std::deque<Part> parts_;
  std::optional<SlowMo> slowmo_;
  Gradients no_gradients_{trainer_tensors_.backend()};
};

}  // namespace gossip
