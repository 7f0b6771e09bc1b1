#include "libgossip/algorithms/built_in.hpp"
#include "libgossip/comm/communicator_state.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {

Context::Context(const Plan& own_plan, Bucket& own_bucket, const SharedContext& shared,
                 LocalOptimizer* optimizer)
    : plan(own_plan),
      step(shared.step),
      values(own_bucket.values()),
      bucket(own_bucket),
      monitor(shared.monitor),
      channels_(shared.channels),
      model_backend_(bucket.tensors.backend()),
      optimizer_(optimizer),
      common_lr_(shared.step.common_lr),
      round_(bucket.scalar("round", Lifetime::history, 0)) {}

Context Context::on_anchor(const Buffer& anchor, LocalOptimizer& optimizer) const {
  Context copy = *this;
  copy.values = flat(copy.anchor_.emplace(anchor));
  copy.optimizer_ = &optimizer;
  copy.history_vectors_.clear();
  copy.history_scalars_.clear();
  return copy;
}

std::unique_ptr<Algorithm> Context::make_algorithm() {
  // Without the prefix, a user's "momentum" would be the local optimizer's.
  if (plan.method->is_registered) prefix_ = plan.method->name + "/";
  // No built-in algorithm calls `gradient`, and a node group clips its mean in place.
  if (plan.method->is_registered && plan.options.clip_norm > 0 && plan.options.group_size == 1)
    clipped_ = bucket.vector("clipped", Lifetime::scratch);
  std::unique_ptr<Algorithm> algorithm = plan.method->make(*this);
  is_complete_ = true;
  if (!algorithm) {
    throw InputError(fmt::format("the Method of '{}' makes no algorithm; return one from its make",
                                 plan.algorithm));
  }
  if (!pass.stages().empty()) {
    throw InputError(fmt::format(
        "the constructor of '{}' computes; do that in begin() or restart()", plan.algorithm));
  }
  return algorithm;
}

std::string Context::claim(const std::string& name) {
  if (is_complete_) {
    throw InputError(fmt::format(
        "'{}' requests the state '{}' too late for a checkpoint to restore it; request it in the "
        "constructor",
        plan.algorithm, name));
  }
  if (!claimed_.insert(name).second) {
    throw InputError(fmt::format("'{}' requests the state '{}' twice; give each its own name",
                                 plan.algorithm, name));
  }
  return prefix_ + name;
}

Vector Context::vector(const std::string& name, Lifetime lifetime) {
  const Vector result = bucket.vector(claim(name), lifetime);
  if (lifetime == Lifetime::history) history_vectors_.push_back(result);
  return result;
}

double& Context::scalar(const std::string& name, double initial) {
  double& result = bucket.scalar(claim(name), Lifetime::history, initial);
  history_scalars_.emplace_back(&result, initial);
  return result;
}

void Context::reset_history() {
  for (const Vector each : history_vectors_) pass.assign(each, {});
  for (const auto& [each, initial] : history_scalars_) *each = initial;
}

Buffer Context::sum_buffer() const {
  return anchor_ ? *anchor_ : bucket.state.vector("sum", Lifetime::scratch);
}

void Context::local_step(Vector target, Gradients& gradients, double lr) {
  if (optimizer_ != nullptr) optimizer_->step(pass, target, gradients, lr);
}

Gradients& Context::gradients() const {
  if (step.gradients != nullptr) return *step.gradients;
  throw InputError(
      fmt::format("'{}' uses the gradient outside a step; do that in local_step() or communicate()",
                  plan.algorithm));
}

Sum Context::gradient() {
  Gradients& own = gradients();
  return own.weight * own.clipped(pass, bucket.slice(own.vector()), clipped_);
}

double Context::squared_norm(const Sum& sum) {
  if (!plan.method->needs_whole_model) {
    throw InputError(fmt::format(
        "the norm that '{}' takes would depend on the buckets; set needs_whole_model in its Method",
        plan.algorithm));
  }
  run();
  return bucket.backend().squared_norm(sum);
}

double Context::consensus_stepsize() const {
  if (plan.consensus_stepsize)
    return *plan.consensus_stepsize * plan.consensus_schedule(step.number);
  throw InputError(fmt::format(
      "'{}' has no consensus step size here; set uses_stepsize in its Method, and ask for the "
      "value in each step and not in the constructor",
      plan.algorithm));
}

void Context::run() {
  pass.narrow_if_changed(bucket.halves(), bucket.values());
  const ManagedTransport& transport = *workers().state().transport;
  if (!transport.observer || pass.stages().empty()) return bucket.backend().run(pass);
  const bool encodes = std::ranges::any_of(pass.stages(), [](const Stage& stage) {
    return std::holds_alternative<stages::Encode>(stage);
  });
  const double start = transport.now();
  bucket.backend().run(pass);
  transport.observer({encodes ? "encode" : "update", start, transport.now()});
}

const Neighbourhood& Context::neighbours(std::int64_t round) {
  if (!plan.schedule) {
    throw InputError(
        fmt::format("'{}' has no neighbours; leave uses_graph on in its Method", plan.algorithm));
  }
  plan.schedule->neighbourhood(plan.worker, round, neighbours_);
  return neighbours_;
}

Exchange Context::make_exchange() const {
  ++bucket.exchanges_made;
  return {model_backend_, channels_.data};
}

RingAllReduce Context::make_ring(std::size_t flag_bytes, std::optional<DataType> rounding) const {
  ++bucket.rings_made;
  return {model_backend_,
          channels_.data,
          plan.worker,
          plan.workers,
          {flag_bytes, rounding, &channels_.control, bucket.backend().layout().elements()}};
}

Communicator& Context::workers() { return channels_.workers; }
bool Context::has_shared_window() const { return channels_.window != nullptr; }
std::optional<int> Context::probe() { return channels_.data.probe(); }
void Context::recycle(Message& message) { model_backend_.recycle(message); }
void Context::free_recycled() { model_backend_.free_recycled(); }

}  // namespace gossip
