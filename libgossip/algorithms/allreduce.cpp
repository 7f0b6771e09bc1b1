// The centralised baseline, on a ring all-reduce:
//
//   g = the mean of all workers' g;  x -= η d
//
// With local steps, and in a Mixer, it averages the parameters instead, which is local SGD.
#include "compressors/built_in.hpp"
#include "libgossip/algorithms/built_in.hpp"
#include "libgossip/exchange/gradient_flags.hpp"

#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

std::optional<DataType> rounding_of(const Plan& plan) {
  const auto scheme = compressors::dense_scheme(*plan.compressor);
  if (scheme) return scheme->rounding;
  throw InputError(fmt::format(
      "a ring all-reduce adds values while it forwards them, so it takes only 'none', 'fp16' and "
      "'bf16'; use algorithm 'ef-allreduce' with compressor '{}'",
      plan.compressor->name()));
}

class AverageGradients final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  // The local step needs the mean gradient, so it follows the communication.
  void local_step(double /*lr*/) override {}

  void communicate(double lr) override {
    Gradients& own = *context.step.gradients;
    const Vector g = own.clipped(pass, own.vector(), flat(sum_));
    pass.assign(flat(sum_), own.weight / plan.workers * g);
    context.monitor.check_fp16_range(pass, flat(sum_), plan.workers);
    context.run();
    flags_.set_own(&own, context.step.idle);
    settings_.set(Checksum().add(std::span(&lr, 1)).add(options_.on_host()).value());
    ring_.all_reduce(sum_, flags_.bytes(), context.start_round(), settings_.bytes());
    if (flags_.all_idle()) return;

    mean_.point_into(flat(sum_), [&](std::size_t i) { return flags_.any_has(i); });
    settings_.differs() ? step_with_common_settings(lr) : context.local_step(z, mean_, lr);
  }

  // The step would be lost if the workers that have taken it failed too.
  void finish_step_alone(double lr) override { Algorithm::local_step(lr); }

 private:
  /// Collective. The replicas would drift apart with their own settings, so all use those of the
  /// busy worker with the largest learning rate. An idle worker's are expected to be stale.
  void step_with_common_settings(double lr) {
    const bool idle = context.step.idle;
    const double common_lr = context.agree_on_lr(lr);
    const bool qualifies = !idle && lr == common_lr;
    const int root =
        context.workers().all_reduce(qualifies ? plan.worker : plan.workers, Reduction::min);
    const std::vector<TensorOptions> own(options_.on_host().begin(), options_.on_host().end());
    std::vector<TensorOptions> common = own;
    context.workers().broadcast(std::span(common), root);
    const bool is_overruled = !idle && (lr != common_lr || own != common);
    if (is_overruled || !flags_.any_idle()) context.monitor.record(Monitor::settings_differ);

    options_.assign(common);
    context.local_step(z, mean_, common_lr);
    context.run();
    options_.assign(own);
  }

  TensorTable<TensorOptions>& options_ = context.bucket.tensors.options();
  Buffer sum_ = context.sum_buffer();
  GradientFlags flags_{context.bucket.tensors.size()};
  Fingerprint settings_;
  Gradients mean_{context.bucket.backend()};
  RingAllReduce ring_ = context.make_ring(flags_.bytes().size(), rounding_of(plan));
};

class AverageParameters : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void restart() override {
    if (last_ != Vector()) pass.assign(last_, z);
  }

  void communicate(double /*lr*/) override {
    write_share();
    ring.all_reduce(sum, {}, context.start_round());
    adopt_sum();
  }

 protected:
  void write_share() {
    pass.assign(flat(sum), z - last_);
    context.monitor.check_fp16_range(pass, flat(sum));
    pass.assign(flat(sum), 1.0 / plan.workers * flat(sum));
    context.run();
  }

  void adopt_sum() {
    pass.assign(z, last_ + flat(sum));
    restart();
  }

  Buffer sum = context.sum_buffer();
  RingAllReduce ring = context.make_ring(0, rounding_of(plan));

 private:
  // Rounding z itself would lose small steps, so then the change since the last average is sent.
  Vector last_ = rounding_of(plan) ? context.vector("last") : Vector();
};

/// Takes the same average hop by hop, for an outer optimizer. Between hops, the partial sums are in
/// the anchor, so a checkpoint holds them.
class AverageAnchors final : public AverageParameters {
 public:
  using AverageParameters::AverageParameters;

  void start_hop() override {
    if (hops_started_ == 0) write_share();
    ring.start_hop(sum, static_cast<int>(hops_started_++));
    in_flight_ = true;
  }

  void wait_all() override {
    if (!std::exchange(in_flight_, false)) return;
    ring.finish_hop(sum, static_cast<int>(hops_started_) - 1, context.round());
  }

  void finish_rounds() override {
    wait_all();
    if (hops_started_ < RingAllReduce::hops(plan.workers)) return;
    hops_started_ = 0;
    context.start_round();
    adopt_sum();
  }

  void recycle_messages() override { ring.recycle(); }

 private:
  double& hops_started_ = context.scalar("hops_started");
  bool in_flight_ = false;
};

std::unique_ptr<Algorithm> make_allreduce(Context& context) {
  if (context.plan.outer) return std::make_unique<AverageAnchors>(context);
  if (shares_one_model(context.plan)) return std::make_unique<AverageGradients>(context);
  return std::make_unique<AverageParameters>(context);
}

void check_allreduce(const Plan& plan, int /*worker*/) { rounding_of(plan); }

}  // namespace

// Where an element lies on the ring decides the order of its sum, so buckets would change the bits.
Method methods::allreduce(Spec& /*spec*/) {
  return {.uses_graph = false,
          .takes_outer_optimizer = true,
          .needs_whole_model = true,
          .keeps_history = false,
          .hops_per_round = RingAllReduce::hops,
          .check = check_allreduce,
          .make = make_allreduce};
}

}  // namespace gossip
