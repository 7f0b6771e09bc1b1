#pragma once

#include "libgossip/algorithms/context.hpp"

namespace gossip {

/// A recurrence on one bucket of the de-biased parameters z = x/y, where y is the push-sum weight.
/// Each step calls `local_step`, and then `communicate` if the step has a round. When a call
/// returns, the engine runs what is left in the pass; only `local_step` is fused with what follows.
///
/// Any transfer may throw a WorkerFailure. The engine then runs the pass, so at every transfer the
/// pass must leave a valid model in z.
///
/// The constructor only requests state. It must neither compute nor communicate, because the
/// planner also builds algorithms around an empty model, to learn how much memory they take.
class Algorithm {
 public:
  explicit Algorithm(Context& own_context) : context(own_context) {}
  virtual ~Algorithm() = default;

  /// Adds x -= η d to the pass.
  virtual void local_step(double lr) {
    context.local_step(z, *context.step.gradients, lr / weight());
  }
  /// Performs the step's round.
  virtual void communicate(double lr) = 0;
  /// Returns the push-sum weight y.
  [[nodiscard]] virtual double weight() const { return 1; }

  /// Starts a run. The tensors have their starting values, and the state has its initial ones.
  virtual void begin(bool workers_agree) {
    if (workers_agree) restart();
  }
  /// Is called when all workers' tensors have been set to one value, with no round in flight.
  virtual void restart() {}

  /// Is called in place of `begin` after a failure. The tensors and `Lifetime::own_history` are as
  /// the interrupted algorithm left them, and its rounds in flight have been dropped.
  virtual void recover() { begin(/*workers_agree=*/shares_one_model(plan)); }
  /// Is called on the interrupted algorithm once this worker has received a shared model to which
  /// other workers have applied the interrupted round.
  virtual void skip_interrupted_round() {}
  /// Follows `local_step` if a failure has made this worker miss a round of a shared model.
  virtual void finish_step_alone(double /*lr*/) {}

  // An algorithm needs these only if it leaves rounds in flight between steps.

  /// Applies the rounds in flight.
  virtual void finish_rounds() {}
  /// Waits for all transfers. Only an asynchronous algorithm may apply them.
  virtual void wait_all() {}
  /// Waits for all transfers for the last time. The tensors may already have been freed.
  virtual void shut_down() { wait_all(); }
  /// After `wait_all`: writes a z to `target` and returns a y, such that Σyz / Σy over the workers
  /// is the average model.
  virtual double estimate_into(Vector target) {
    pass.assign(target, z);
    return weight();
  }
  /// After `wait_all`: saves or loads the rounds in flight. The engine does so for the state.
  virtual void persist(Archive& /*archive*/, const std::string& /*prefix*/) {}
  /// Converts state whose meaning has changed, after a checkpoint of format 1 has been loaded.
  virtual void migrate_from_format_1() {}

  // An outer optimizer calls these in place of `communicate`, to take inner steps during a round.

  /// Starts the round's next hop. `finish_rounds` applies it, with a learning rate of 1.
  virtual void start_hop() {}
  /// After `finish_rounds` and `wait_all`: lets other buckets use the messages' memory.
  virtual void recycle_messages() {}

  // When the number of peers changes, a new algorithm replaces this one around the same state.

  /// Is called before the state that the new plan does not need is freed.
  virtual void prepare_replacement() {}
  /// Is called on the new algorithm in place of `begin`. `previous` has the same type.
  virtual void take_over_from(Algorithm& /*previous*/) {}

 protected:
  Context& context;
  const Plan& plan = context.plan;
  Pass& pass = context.pass;
  const Vector z = context.values;
};

using SchedulePointer = std::shared_ptr<const Schedule>;

/// Builds the schedule of any topology and mixing rule.
SchedulePointer any_schedule(const Plan& plan, std::shared_ptr<const Topology> topology,
                             std::shared_ptr<const Mixing> mixing);

/// Describes what an algorithm supports, and how to build it.
struct Method {
  bool uses_graph = true;
  /// It uses the graph's edges, but not its mixing weights.
  bool ignores_weights = false;
  /// It sends gradients and not parameters, so the workers share one model.
  bool sends_gradients = false;
  bool can_overlap = false;
  bool can_be_stale = false;
  bool asynchronous = false;
  /// It has `start_hop`, and may take several rounds after one update.
  bool takes_outer_optimizer = false;
  /// It treats the model as one bucket, whatever the options say.
  bool needs_whole_model = false;
  bool uses_stepsize = false;
  /// The largest consensus step size that is chosen for it under heavy compression.
  double largest_stepsize = 1;
  Compressor::Loss tolerated_loss = Compressor::Loss::rounding;
  /// It also takes `int8`, because its rounding errors cancel in the sum over the workers.
  bool takes_int8 = false;
  /// Returns the number of transfers in a round, of which each needs the result of the one before.
  int (*hops_per_round)(int workers) = [](int) { return 1; };
  /// Builds the schedule, once for all the workers of a process, or throws an InputError.
  decltype(&any_schedule) make_schedule = any_schedule;
  /// Throws an InputError if the plan cannot work for that worker.
  void (*check)(const Plan& plan, int worker) = [](const Plan&, int) {};
  std::unique_ptr<Algorithm> (*make)(Context& context) = nullptr;
};

template <class Concrete>
std::unique_ptr<Algorithm> construct(Context& context) {
  return std::make_unique<Concrete>(context);
}

// These serve as `Method::check`.
void require_self_weight_if_stale(const Plan& plan, int worker);
void require_doubly_stochastic(const Plan& plan, int worker);
void require_static_doubly_stochastic(const Plan& plan, int worker);

namespace methods {
extern const Method allreduce, sgp, dpsgd, choco, dcd, ecd, deep_squeeze, ef_allreduce, dgc, adpsgd,
    d2, gradient_tracking, relay_sum;
}

const Method& find_method(std::string_view name);

}  // namespace gossip
