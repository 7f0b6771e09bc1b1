#include "libgossip/config/config.hpp"
#include "libgossip/engine/replica.hpp"

#include <gossip/error.hpp>
#include <gossip/optimizer.hpp>

#include <fmt/format.h>

namespace gossip {

Optimizer::Optimizer(const Communicator& world, const std::vector<Parameter>& parameters,
                     const Options& options)
    : Gossiper(Replica::make(world, parameters, options, Role::optimizer)) {}

StepResult Optimizer::step() { return replica().step(); }

StepResult Optimizer::step_unless(ConstView flag) {
  const Backend& backend = replica().backend();
  if (flag.size != 1 || flag.data == nullptr || flag.device != backend.device() ||
      !backend.can_address(flag.data)) {
    throw InputError(fmt::format("the flag that skips a step must be one float in the memory of {}",
                                 to_string(backend.device())));
  }
  return replica().step(flag.data);
}

void Optimizer::broadcast_state(int root) { replica().broadcast_optimizer_state(root); }

double Optimizer::lr() const { return replica().lr; }

void Optimizer::set_lr(double lr) {
  require_non_negative("lr", lr);
  replica().lr = lr;
}

void Optimizer::set_batch_weight(double weight) {
  require_non_negative("the batch weight", weight);
  replica().tensors().gradients().weight = weight;
}

void Optimizer::set_gradient(std::size_t index, ConstView gradient) {
  replica().tensors().set_gradient(index, gradient);
}

void Optimizer::set_half_gradient(std::size_t index, ConstHalfView gradient) {
  replica().tensors().set_half_gradient(index, gradient);
}

ParameterOptions Optimizer::parameter_options(std::size_t index) const {
  return replica().tensors().parameter_options(index);
}

void Optimizer::set_lr_factor(std::size_t index, double lr_factor) {
  const ParameterOptions old = parameter_options(index);
  set_parameter_options(index, {lr_factor, old.weight_decay, old.momentum});
}

void Optimizer::set_weight_decay(std::size_t index, double weight_decay) {
  const ParameterOptions old = parameter_options(index);
  set_parameter_options(index, {old.lr_factor, weight_decay, old.momentum});
}

void Optimizer::set_momentum(std::size_t index, double momentum) {
  const ParameterOptions old = parameter_options(index);
  set_parameter_options(index, {old.lr_factor, old.weight_decay, momentum});
}

void Optimizer::set_parameter_options(std::size_t index, const ParameterOptions& options) {
  const Plan& plan = replica().plan();
  require_non_negative("the learning rate factor", options.lr_factor);
  require_non_negative("weight decay", options.weight_decay);
  check_ranges({.momentum = options.momentum});
  const bool is_fixed = plan.options.quasi_global || plan.options.momentum == 0;
  if (is_fixed && options.momentum != plan.options.momentum) {
    throw InputError(
        "the momentum can change only if the options have one above 0, and not quasi_global");
  }
  replica().tensors().set_parameter_options(index, options);
}

void Optimizer::set_adam(std::size_t index, const AdamParameters& parameters) {
  if (!replica().plan().adam) {
    throw InputError("only 'adam' and 'adamw' have betas and an epsilon; use set_momentum");
  }
  if (const char* const error = find_error(parameters)) {
    throw InputError(fmt::format("{}; the betas are {} and {}, and eps is {}", error,
                                 parameters.beta1, parameters.beta2, parameters.epsilon));
  }
  replica().tensors().set_adam(index, parameters);
}

Buffer Optimizer::momentum() const {
  const Plan& plan = replica().plan();
  const bool is_whole = !plan.adam && plan.options.momentum > 0 && plan.options.group_size == 1;
  return is_whole ? momentum_of(replica().model().state) : Buffer();
}

AdamState Optimizer::adam_state() const {
  update_step_counts();
  const bool is_whole = replica().plan().adam && replica().options().group_size == 1;
  return is_whole ? adam_state_of(replica().model().whole) : AdamState();
}

void Optimizer::update_step_counts() const { replica().update_step_counts(); }

}  // namespace gossip
