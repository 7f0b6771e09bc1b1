#include "libgossip/algorithms/context.hpp"

#include "libgossip/comm/communicator_state.hpp"

namespace gossip {

Context::Context(const Plan& own_plan, Bucket& own_bucket, const SharedContext& shared,
                 LocalOptimizer* optimizer)
    : plan(own_plan),
      bucket(own_bucket),
      step(shared.step),
      monitor(shared.monitor),
      channels_(shared.channels),
      optimizer_(optimizer),
      common_lr_(shared.step.common_lr) {}

Context Context::on_anchor(const Buffer& anchor, LocalOptimizer& optimizer) const {
  Context copy = *this;
  copy.values = flat(copy.anchor_.emplace(anchor));
  copy.optimizer_ = &optimizer;
  return copy;
}

void Context::prepare(Message& message, std::int64_t round, bool lossless) {
  // Tensors keep their number in the model, so their random draws do not depend on the buckets.
  model_backend_.prepare_message(message,
                                 lossless ? bucket.lossless_codec() : bucket.codec(plan.compressor),
                                 {plan.options.seed, plan.worker, round, bucket.first()});
}

void Context::encode(Message& message, std::int64_t round, const Sum& value, bool lossless) {
  prepare(message, round, lossless);
  if (!lossless) monitor.check_fp16_range(pass, value);
  pass.encode(message, value);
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
  plan.schedule->neighbourhood(plan.worker, round, neighbours_);
  return neighbours_;
}

RingAllReduce Context::make_ring(std::size_t flag_bytes, std::optional<DataType> rounding) const {
  return {model_backend_,
          channels_.data,
          plan.worker,
          plan.workers,
          {flag_bytes, rounding, &channels_.control, bucket.backend().layout().elements()}};
}

}  // namespace gossip
