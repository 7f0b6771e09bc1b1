// The averages and broadcasts that a replica performs together with all the others.
#include "libgossip/engine/replica.hpp"

#include "libgossip/exchange/model_sum.hpp"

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
  Buffer model;
  run_collective([&] {
    model = {};  // An attempt that has failed in its final vote has left its result here.
    model = average();
  });
  swap_values(model);
  own_values_ = model;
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

Buffer Replica::average() {
  wait_all();
  compare_replicas();
  Buffer mean = backend_->allocate(backend_->layout().bytes());
  active_->contribute_to_average(mean);
  sum_over_ranks(world_, *backend_, mean, large_chunks_);
  return mean;
}

void Replica::swap_values(const Buffer& model) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 20;
  // A small model goes through the host, or a GPU would need room for a third copy.
  const Buffer piece =
      model.size() > piece_bytes ? backend_->allocate(piece_bytes) : Buffer::on_host(model.size());
  const auto copy = [this](void* to, const void* from, std::size_t bytes) {
    copy_bytes(to, from, bytes, backend_->device(), options_.stream);
  };
  std::byte* other = model.data();
  for (const Parameter& tensor : tensors().parameters()) {
    std::span rest = std::as_writable_bytes(std::span(tensor.value.data, tensor.value.size));
    while (!rest.empty()) {
      const std::size_t bytes = std::min(piece.size(), rest.size());
      copy(piece.data(), rest.data(), bytes);
      copy(rest.data(), other, bytes);
      copy(other, piece.data(), bytes);
      rest = rest.subspan(bytes);
      other += bytes;
    }
  }
  tensors().narrow();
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
