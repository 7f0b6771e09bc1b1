#include "libgossip/replica.hpp"

#include <gossip/optimizer.hpp>

namespace gossip {

Optimizer::Optimizer(const Communicator& world, const std::vector<Parameter>& parameters,
                     const Options& options)
    : Gossiper(std::make_shared<Replica>(world, parameters, options, Role::optimizer)) {}

StepResult Optimizer::step() { return replica().step(); }

void Optimizer::broadcast_state(int root) { replica().broadcast_local_state(root); }

double Optimizer::lr() const { return replica().lr(); }

void Optimizer::set_lr(double lr) {
  require_rate("lr", lr);
  replica().lr() = lr;
}

void Optimizer::set_gradient(std::size_t index, ConstView gradient) {
  replica().tensors().set_gradient(index, gradient);
}

}  // namespace gossip
