#include "libgossip/engine/active_plan.hpp"

#include <gossip/error.hpp>

namespace gossip {

ActivePlan::Part::Part(const Plan& plan, Bucket& bucket, const SharedContext& shared)
    : optimizer(plan.role == Role::mixer ? nullptr
                : plan.adam              ? make_adam(bucket, *plan.adam)
                                         : make_sgd(bucket, plan.options)),
      context(plan, bucket, shared, optimizer.get()) {}

ActivePlan::ActivePlan(std::shared_ptr<const Plan> plan, Model& model, const SharedContext& shared,
                       NodeGroup* group)
    : plan_(std::move(plan)), model_(model), shared_(shared), group_(group) {
  shared_.step.gradients = nullptr;  // They may belong to the plan that this one replaces.
  for (Bucket& bucket : model.buckets) parts_.emplace_back(*plan_, bucket, shared);
  if (plan_->slowmo) slowmo_.emplace(*plan_, model.whole, shared);
}

void ActivePlan::begin(bool workers_agree) {
  const bool group_differs = group_ != nullptr && !workers_agree;
  if (group_differs) group_->scatter_values();
  set_slowmo_anchor(workers_agree);
  for_each_algorithm(&Algorithm::begin, workers_agree);
  if (group_differs) group_->gather();
}

std::unique_ptr<ActivePlan> ActivePlan::switch_to(std::shared_ptr<const Plan> next) {
  // The switch may change the slices, and the members of a Mixer's group may hold different
  // updates.
  if (group_ != nullptr && plan_->role == Role::mixer) group_->scatter_values();
  for_each_algorithm(&Algorithm::prepare_replacement);
  model_.whole.backend().wait();  // Queued kernels may still use the memory that is freed next.
  model_.state.retain(next->state);
  auto successor = std::make_unique<ActivePlan>(std::move(next), model_, shared_, group_);
  for (auto previous = parts_.begin(); Part& part : successor->parts_) {
    part.context.reset_rounds();
    part.algorithm->take_over_from(*(previous++)->algorithm);
    part.context.run();
  }
  if (group_ != nullptr) group_->gather();
  return successor;
}

void ActivePlan::restart() {
  for_each_algorithm(&Algorithm::restart);
  set_slowmo_anchor(/*workers_agree=*/true);
}

void ActivePlan::recover() {
  set_slowmo_anchor(/*workers_agree=*/false);
  for_each_algorithm(&Algorithm::recover);
}

void ActivePlan::set_slowmo_anchor(bool workers_agree) {
  if (!slowmo_) return;
  if (!workers_agree) write_slowmo_share();
  slowmo_->set_anchor(workers_agree);
}

void ActivePlan::step(double lr, const float* skip_flag, StepParts wanted) {
  take_over_edits();
  select_gradients(lr, skip_flag);
  bool is_interrupted = false;
  for (auto& [optimizer, context, algorithm] : parts_) {
    // Without mixing, the push-sum weight is that of an interrupted round, and must not count.
    if (wanted.local) algorithm->local_step(wanted.mixing ? lr : lr * algorithm->weight());
    try {
      if (wanted.mixing && !is_interrupted && has_round()) algorithm->communicate(lr);
    } catch (const WorkerFailure&) {
      is_interrupted = true;
    }
    if (optimizer && wanted.local) optimizer->after_mixing(context.pass, lr);
    context.run();
  }
  if (is_interrupted) throw WorkerFailure();
  if (wanted.mixing && slowmo_ && shared_.step.number % plan_->slowmo->period == 0) {
    for_each_algorithm(&Algorithm::finish_rounds);
    write_slowmo_share();
    slowmo_->update(lr);
    for_each_algorithm(&Algorithm::restart);
  }
  if (group_ != nullptr) group_->gather();
}

void ActivePlan::take_over_edits() {
  if (group_ != nullptr) return trainer_tensors_.widen();
  for (auto& [optimizer, context, algorithm] : parts_) {
    context.pass.widen(context.bucket.values(), context.bucket.halves());
  }
}

bool ActivePlan::skips_all_rounds(const Plan& plan) {
  // A user's algorithm may do more in its round than mix.
  return plan.workers == 1 && plan.method->uses_graph && !plan.method->is_registered &&
         plan.compressor->traits().loss == Compressor::Loss::none;
}

bool ActivePlan::has_round() const {
  if (plan_->outer) return true;  // Each fragment keeps its own schedule.
  return !skips_all_rounds(*plan_) && shared_.step.number % plan_->options.local_steps == 0;
}

void ActivePlan::select_gradients(double& lr, const float* skip_flag) {
  const Options& options = plan_->options;
  Backend& backend = trainer_tensors_.backend();
  // With groups, a shared model or quasi-global momentum, what the host sends or queues depends on
  // whether there are gradients.
  const bool host_needs_flag = backend.gradient_mask() == nullptr || group_ != nullptr ||
                               shares_one_model(*plan_) || options.quasi_global;
  float skips = 0;
  if (skip_flag != nullptr && host_needs_flag) {
    copy_bytes(&skips, std::exchange(skip_flag, nullptr), sizeof skips, backend.device(),
               options.stream);
  }
  trainer_tensors_.gradients().mask_with(skip_flag);

  Step& step = shared_.step;
  const bool is_mixer = plan_->role == Role::mixer;
  if (is_mixer) check_finite(trainer_tensors_.values());
  Gradients& own = step.idle || is_mixer || skips != 0 ? no_gradients_ : finite_gradients();
  if (group_ == nullptr) {
    if (options.clip_norm > 0 && &own != &no_gradients_) own.clip(options.clip_norm);
    step.gradients = &own;
    return;
  }
  if (!is_mixer) {
    group_->scatter_gradients(own, options.clip_norm, step.idle, lr);
  } else if (plan_->outer) {
    group_->scatter_values(step.idle);  // All slices must take the same kind of outer step.
  } else {
    group_->scatter_values();
  }
  step.gradients = &model_.whole.tensors.gradients();
}

Gradients& ActivePlan::finite_gradients() {
  Gradients& own = trainer_tensors_.gradients();
  if (!plan_->options.skip_non_finite) {
    check_finite(own.vector());
    return own;
  }
  // The squares are summed in double precision, which no finite float overflows.
  if (std::isfinite(trainer_tensors_.backend().squared_norm(own.vector()))) return own;
  shared_.monitor.record(Monitor::non_finite);
  return no_gradients_;
}

void ActivePlan::check_finite(Vector values) {
  if (group_ != nullptr) return shared_.monitor.check_finite(group_->pass(), values);
  for (Part& part : parts_) {
    shared_.monitor.check_finite(part.context.pass, part.context.bucket.slice(values));
  }
}

void ActivePlan::update_step_counts() {
  for (Part& part : parts_) {
    if (part.optimizer) part.optimizer->update_step_counts();
  }
}

void ActivePlan::write_slowmo_share() {
  for (auto& [optimizer, context, algorithm] : parts_) {
    context.pass.assign(context.bucket.slice(slowmo_->share()),
                        algorithm->weight() / plan_->workers * context.bucket.values());
    context.run();
  }
}

void ActivePlan::contribute_to_average(const Buffer& model) {
  const Vector own = flat(group_ != nullptr ? group_->slice_of(model) : model);
  for (auto& [optimizer, context, algorithm] : parts_) {
    const Vector z = context.bucket.slice(own);
    const double y = algorithm->estimate_into(z);
    context.run();  // If the collective throws, no stage that writes to `model` may be left.
    context.pass.assign(z, y / context.workers().all_reduce(y) * z);
    context.run();
  }
}

void ActivePlan::persist(Archive& archive) {
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    parts_[i].algorithm->persist(archive, i == 0 ? "" : "bucket." + std::to_string(i) + "/");
  }
}

}  // namespace gossip
