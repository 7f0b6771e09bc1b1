// The centralised baseline:  g = mean of all workers' g;  x -= η d. With local steps, and in a
// Mixer, it averages z instead.
#include "compressors/built_in.hpp"
#include "libgossip/algorithms/algorithm.hpp"
#include "libgossip/algorithms/gradient_marks.hpp"
#include "libgossip/algorithms/ring.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

std::optional<formats::Half> rounding_of(const Plan& plan) {
  const auto scheme = compressors::dense_scheme(*plan.compressor);
  if (scheme) return scheme->rounding;
  throw InputError(fmt::format(
      "a ring adds as it passes values on, so it takes only 'none', 'fp16' and 'bf16'; use "
      "algorithm 'ef-allreduce' with compressor '{}'",
      plan.compressor->name()));
}

bool averages_values(const Plan& plan) {
  return plan.role == Role::mixer || plan.options.local_steps > 1;
}

class AverageGradients final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void step(double lr) override {
    pass.assign(flat(sum_), 1.0 / worker.plan->workers * worker.gradients->vector());
    worker.run();
    marks_.mark_own(*worker.gradients, worker.idle);
    ring_.all_reduce(sum_, marks_.bytes(), worker.next_round());

    for (std::size_t i = 0; i < layout_.tensors(); ++i) {
      means_.set(i, marks_.any_has(i) ? flat(sum_).at(i, layout_.offset(i)) : nullptr);
    }
    worker.local_rule->descend(pass, z, means_, marks_.any_idle() ? worker.common_rate(lr) : lr);
    worker.run();
  }

 private:
  const Layout& layout_ = worker.backend.layout();
  Buffer sum_ = worker.state.buffer("sum");
  GradientMarks marks_{layout_.tensors()};
  Gradients means_{worker.backend};
  Ring ring_{worker.backend,
             worker.everyone,
             worker.channel,
             {marks_.bytes().size(), rounding_of(*worker.plan)}};
};

class AverageValues final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void restart() override {
    if (last_ == Vector()) return;
    pass.assign(last_, z);
    worker.run();
  }

  void step(double lr) override {
    worker.descend(lr);
    pass.assign(flat(sum_), z - last_);
    pass.assign(flat(sum_), 1.0 / worker.plan->workers * flat(sum_));
    worker.run();
    ring_.all_reduce(sum_, {}, worker.next_round());
    pass.assign(z, last_ + flat(sum_));
    restart();
    worker.run();
  }

 private:
  Buffer sum_ = worker.state.buffer("sum");
  // Rounding z itself would lose small steps, so then the move since the last average is sent.
  Vector last_ = rounding_of(*worker.plan) ? worker.state.vector("last") : Vector();
  Ring ring_{worker.backend, worker.everyone, worker.channel, {0, rounding_of(*worker.plan)}};
};

std::unique_ptr<Algorithm> make(Worker& worker) {
  return averages_values(*worker.plan) ? construct<AverageValues>(worker)
                                       : construct<AverageGradients>(worker);
}

void check(const Plan& plan, int /*worker*/) { rounding_of(plan); }

void declare(const Plan& plan, StateList& list) {
  list.scratch.emplace_back("sum");
  if (averages_values(plan) && rounding_of(plan)) list.vectors.emplace_back("last");
}

}  // namespace

const Method methods::allreduce{
    .uses_graph = false, .check = check, .declare = declare, .make = make};

}  // namespace gossip
