// What a replica does with all the others at once: averages and broadcasts.
#include "libgossip/replica.hpp"

namespace gossip {

void Replica::lend_average() {
  require_own_values("lend the average");
  const Buffer mean = average();
  own_values_ = copy_of_values();
  assign(tensors().values(), flat(mean));
}

void Replica::take_back_average() noexcept {
  try {
    if (own_values_) assign(tensors().values(), flat(*own_values_));
    own_values_.reset();
  } catch (const std::exception&) {
    return;  // a failed device; the average stays lent, so the next step says so
  }
}

void Replica::adopt_average() {
  require_own_values("average the parameters");
  stepper_->algorithm().finish_rounds();
  const Buffer mean = average();
  assign(tensors().values(), flat(mean));
  stepper_->restart();
}

double Replica::distance_to_lent_average() {
  const double own = backend_->squared_norm(flat(*own_values_) - tensors().values());
  return world_.all_reduce(own) / world_.size();
}

void Replica::broadcast_values(int root) {
  require_own_values("broadcast the parameters");
  // The rounds in flight belong to the old values, and must not move the root's.
  const Buffer values = values_of(root);
  stepper_->algorithm().finish_rounds();
  assign(tensors().values(), flat(values));
  stepper_->restart();
}

void Replica::broadcast_local_state(int root) {
  world_.broadcast(std::span(&lr_, 1), root);  // which also checks the root
  Worker& worker = stepper_->worker();
  const int source = root / plan().options.group_size;
  StateList list;
  declare_local_state(plan(), list);
  for (const std::string& name : list.vectors) {
    on_host(worker.state.buffer(name),
            [&](std::span<float> floats) { worker.everyone.broadcast(floats, source); });
  }
  for (const std::string& name : list.counters) {
    worker.everyone.broadcast(worker.state.counters(name), source);
  }
}

Buffer Replica::values_of(int root) {
  Buffer values = copy_of_values();
  on_host(values, [&](std::span<float> floats) { world_.broadcast(floats, root); });
  return values;
}

Buffer Replica::average() {
  Buffer mean = backend_->allocate(backend_->layout().bytes());
  settle();
  stepper_->contribute_to_average(mean);
  on_host(mean, [&](std::span<float> floats) { world_.all_reduce(floats); });
  return mean;
}

void Replica::assign(Vector target, const Sum& sum) {
  pass_.assign(target, sum);
  backend_->run(pass_);
}

Buffer Replica::copy_of_values() {
  Buffer copy = backend_->allocate(backend_->layout().bytes());
  assign(flat(copy), tensors().values());
  return copy;
}

void Replica::on_host(const Buffer& floats,
                      const std::function<void(std::span<float>)>& collective) {
  if (!floats.device().is_cuda()) return collective(floats.as<float>());
  const Buffer staged = Buffer::on_host(floats.size());
  backend_->download(staged.as(), floats);
  collective(staged.as<float>());
  backend_->upload(floats, staged.as());
}

}  // namespace gossip
