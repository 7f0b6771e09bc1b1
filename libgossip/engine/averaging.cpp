// The averages and broadcasts that a replica performs together with all the others.
#include "libgossip/engine/replica.hpp"

#include <gossip/buffers.hpp>
#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>

namespace gossip {
namespace {

/// Collective.
bool is_same_everywhere(Communicator& world, double value) {
  std::array bounds{value, -value};
  world.all_reduce(std::span<double>(bounds), Reduction::max);
  return bounds[0] == -bounds[1];
}

}  // namespace

void Replica::swap_in_average() {
  require_own_values("swap in the average model");
  const Buffer scratch = backend_->allocate(backend_->layout().bytes());
  Buffer mean;
  run_collective([&] { mean = average_on_host(scratch); });
  if (scratch.device().is_cuda()) {
    // The mean waits on the host, so a GPU needs room for only one more model.
    backend_->assign(flat(scratch), tensors().values());
    own_values_ = scratch;
  } else {
    own_values_ = copy_of_values();
  }
  assign_values(mean.as<float>());
}

void Replica::swap_out_average() noexcept {
  try {
    begin_call("end averaged()");
    if (own_values_) tensors().assign(flat(*own_values_));
    own_values_.reset();
  } catch (const std::exception& error) {
    // A destructor cannot throw, so the next call reports it.
    failure_ = std::string("the tensors still hold the average model (") + error.what() + ")";
  }
}

void Replica::adopt_average() {
  require_own_values("average the parameters");
  run_collective([this] {
    active_->for_each_algorithm(&Algorithm::finish_rounds);
    const Buffer mean = average();
    tensors().assign(flat(mean));
    active_->restart();
  });
}

double Replica::distance_to_average() {
  begin_call("measure the consensus distance");
  tensors().widen();
  const double own = backend_->squared_norm(flat(*own_values_) - tensors().values());
  const double sum = world_.all_reduce(own);  // A failure in this call changes the size.
  return sum / world_.size();
}

void Replica::broadcast_values(int root) {
  require_own_values("broadcast the parameters");
  const std::vector<float> own = values_of(tensors().parameters(), options_.stream);
  world_.retry_on_failure(root, [&](int source) {
    restart_with(own, [&](std::vector<float> values) {
      world_.broadcast(std::span(values), source);
      restart_from(values);
    });
  });
}

// Workers that differ restart from their mean, and then get their own values back, as if the
// trainer had edited them.
void Replica::reset_state() {
  require_own_values("reset the state");
  const std::vector<Parameter>& parameters = tensors().parameters();
  restart_with(values_of(parameters, options_.stream), [&](std::vector<float> own) {
    if (shares_one_model(plan())) world_.broadcast(std::span(own));
    if (group_ && !shares_one_model(plan())) group_->members().broadcast(std::span(own));
    if (is_same_everywhere(world_, Checksum().add(std::span(own)).value()))
      return restart_from(own);
    assign_values(own);
    restart_from(mean_of(world_, parameters, options_.stream));
    assign_values(own);
  });
}

void Replica::restart_with(const std::vector<float>& own,
                           const std::function<void(std::vector<float>)>& work) {
  world_.retry_on_failure([&] {
    try {
      run_collective([&] { work(own); });
    } catch (const WorkerFailure&) {
      assign_values(own);
      throw;
    }
  });
}

void Replica::restart_from(std::span<const float> values) {
  active_->for_each_algorithm(&Algorithm::finish_rounds);
  wait_all();
  assign_values(values);
  model_->state.reset_history();
  active_->begin(/*workers_agree=*/true);
}

void Replica::compare_replicas() {
  if (!shares_one_model(plan())) return;
  const double norm = backend_->squared_norm(tensors().values());
  if (is_same_everywhere(world_, std::isfinite(norm) ? norm : 0)) return;
  monitor_->record(Monitor::replicas_differ);
}

void Replica::broadcast_optimizer_state(int root) {
  begin_call("broadcast the state");
  world_.retry_on_failure(root, [this](int source) {
    run_collective([&] {
      world_.broadcast(std::span(&lr, 1), source);
      broadcast_local_state(source);
    });
  });
}

void Replica::broadcast_local_state(int root) {
  const int source = root / options_.group_size;
  for (const auto& [name, entry] : model_->state.all_vectors()) {
    if (entry.lifetime == Lifetime::optimizer) broadcast(channels_->workers, entry.buffer, source);
  }
  for (const auto& [name, entry] : model_->state.all_numbers()) {
    if (entry.lifetime != Lifetime::optimizer) continue;
    channels_->workers.broadcast(entry.buffer.as<double>(), source);
  }
}

Buffer Replica::average_on_host(const Buffer& scratch) {
  wait_all();
  compare_replicas();
  active_->contribute_to_average(scratch);
  Buffer mean = scratch;
  if (scratch.device().is_cuda()) {
    mean = Buffer::on_host(scratch.size());
    backend_->download(mean.as(), scratch);
  }
  world_.all_reduce(mean.as<float>());
  return mean;
}

Buffer Replica::average() {
  Buffer mean = backend_->allocate(backend_->layout().bytes());
  const Buffer staged = average_on_host(mean);
  if (mean.device().is_cuda()) backend_->upload(mean, staged.as());
  return mean;
}

void Replica::assign_values(std::span<const float> values) {
  set_values(tensors().parameters(), values, options_.stream);
  tensors().narrow();
}

Buffer Replica::copy_of_values() {
  Buffer copy = backend_->allocate(backend_->layout().bytes());
  backend_->assign(flat(copy), tensors().values());
  return copy;
}

void Replica::broadcast(Communicator& ranks, const Buffer& floats, int root) {
  if (!floats.device().is_cuda()) return ranks.broadcast(floats.as<float>(), root);
  const Buffer staged = Buffer::on_host(floats.size());
  backend_->download(staged.as(), floats);
  ranks.broadcast(staged.as<float>(), root);
  backend_->upload(floats, staged.as());
}

}  // namespace gossip
