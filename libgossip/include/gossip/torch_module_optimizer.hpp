// The part of <gossip/torch.hpp> that keeps an Optimizer in sync with a module. Include that header
// instead.
#pragma once

#include <gossip/edit_tracker.hpp>
#include <gossip/optimizer.hpp>
#include <gossip/torch_checkpoints.hpp>
#include <gossip/torch_collectives.hpp>
#include <gossip/torch_streams.hpp>
#include <gossip/util/text.hpp>

#include <ATen/autocast_mode.h>

namespace gossip::torch_detail {

/// The implementation of TorchOptimizer. It detects changes to the module between calls, and resets
/// or rebuilds the underlying Optimizer on all workers together.
class ModuleOptimizer : protected Optimizer {
 protected:
  using Roles = TorchTensors::Roles;

  ModuleOptimizer(const Communicator& world, TorchTensors tensors, const Options& options)
      : Optimizer(world, tensors.parameters, on_stream(options, tensors.current_stream())),
        world_(world),
        options_(options),
        tensors_(std::move(tensors)),
        stream_(tensors_.current_stream()),
        tracker_(world, options, resolved_options(),
                 [weights = tensors_.weights_] { return checksum(weights); }) {
    if (options.broadcast_parameters) world_.retry_on_failure([this] { broadcast_model(0); });
    ignore_own_writes();
  }

  static Options on_stream(Options options, const c10::Stream& stream) {
    options.stream = TorchTensors::handle_of(stream);
    if (!options.allocator && stream.device().is_cuda()) options.allocator = allocator_on(stream);
    return options;
  }

  [[nodiscard]] Stream stream_handle() const { return TorchTensors::handle_of(stream_); }

  void broadcast_model(int root) {
    const std::vector<Parameter> added = tensors_.added_buffers();
    world_.require_agreement({{"the number of added buffers", std::to_string(added.size())}});
    std::vector<float> values = values_of(added, stream_handle());
    world_.broadcast(std::span(values), root);
    set_values(added, values, stream_handle());
    broadcast(world_, tensors_.all_tensors(), root);
  }

  StepResult with_warnings(StepResult result) {
    std::ranges::move(tracker_.take_warnings(), std::back_inserter(result.warnings));
    std::ranges::move(std::exchange(warnings_, {}), std::back_inserter(result.warnings));
    return result;
  }

  std::shared_ptr<void> swap_in_average_buffers(
      const std::weak_ptr<std::optional<OrderedStream>>& at_end) {
    auto own = std::make_unique<Named>();
    for (const auto& [name, tensor] : tensors_.module_buffers_)
      own->emplace_back(name, tensor.clone());
    average(world_, tensors_.module_buffers_);
    at::autocast::clear_cache();  // It holds 16-bit copies of this worker's own weights.
    const auto restore = [live = tensors_.module_buffers_, at_end,
                          stream = stream_](const Named* values) {
      const std::unique_ptr<const Named> owned(values);
      if (const auto guard = at_end.lock()) guard->emplace(stream);
      for (std::size_t i = 0; i < live.size(); ++i) {
        const torch::Tensor& before = (*owned)[i].second;
        if (before.nbytes() == live[i].second.nbytes()) overwrite(live[i].second, bytes_of(before));
      }
      at::autocast::clear_cache();
    };
    std::shared_ptr<void> scope(own.release(), restore);
    averaged_ = scope;
    return scope;
  }

  // These keep the optimizer in sync with the module.

  /// Adam's moments, and the momentum of a group, cannot be handed to a new optimizer.
  [[nodiscard]] bool rebuilding_loses_state() const {
    const bool is_sgd = trim(options_.local_optimizer) == "sgd";
    return tracker_.steps() > 0 && momentum().size() == 0 && (!is_sgd || options_.momentum > 0);
  }

  /// Only a step follows `requires_grad`, so that freezing for an evaluation changes nothing.
  [[nodiscard]] Roles wanted_roles(bool for_step) const {
    if (!for_step) return tensors_.roles_;
    Roles roles = tensors_.roles_by_requires_grad();
    for (std::size_t i = 0; i < roles.size(); ++i) {
      const char now = tensors_.roles_[i];
      if (roles[i] == TorchTensors::trained || now == TorchTensors::untrained) continue;
      if (rebuilding_loses_state()) roles[i] = TorchTensors::only_mixed;
    }
    return roles;
  }

  void record_changes(bool for_step) {
    if (!averaged_.expired())
      throw InputError("this call is not allowed inside averaged(); end that scope first");
    tracker_.record({.writes = tensors_.take_writes(),
                     .tensors = tensors_.trained_.size(),
                     .layout = tensors_.has_moved() || wanted_roles(for_step) != tensors_.roles_});
  }

  /// Waits for all workers only if the module has changed.
  void before_step() {
    record_changes(/*for_step=*/true);
    if (tracker_.needs_sync()) repair(tracker_.plan_repairs(), /*for_step=*/true);
  }

  /// Collective. Repairs any changes to the module at the start of a collective call.
  void synchronize() {
    record_changes(/*for_step=*/false);
    repair(tracker_.plan_repairs(), /*for_step=*/false);
  }

  void repair(const EditTracker::Repairs& repairs, bool for_step) {
    if (repairs.weights_from) {
      world_.retry_on_failure(*repairs.weights_from, [&](int root) {
        // An edit that was undone, as after an evaluation on one rank, leaves the gradients valid.
        if (!differing(world_, tensors_.weights_).empty()) broadcast_gradients(root);
        broadcast_model(root);
      });
    }
    if (repairs.rebuild) rebuild(wanted_roles(for_step));
    if (repairs.reset && !repairs.rebuild) Optimizer::reset_state();
    if (repairs.reset || repairs.rebuild) ignore_own_writes();
  }

  /// Replaces the other workers' gradients, which they computed with weights that are now
  /// overwritten.
  void broadcast_gradients(int root) {
    for (const auto& [name, tensor] : tensors_.weights_) {
      torch::Tensor& gradient = tensor.mutable_grad();
      std::string bytes = gradient.defined() ? bytes_of(gradient.to_dense()) : "";
      world_.broadcast(bytes, root);
      gradient = bytes.empty() ? torch::Tensor() : torch::zeros_like(tensor);
      if (!bytes.empty()) overwrite(gradient, std::move(bytes));
    }
  }

  /// Keeps the library's own writes from counting as the trainer's edits.
  void ignore_own_writes() {
    at::autocast::clear_cache();
    tensors_.take_writes();
    tracker_.accept_weights();
  }

  TorchTensors with_roles(const Roles& roles) {
    world_.require_agreement({{"the list of frozen parameters", roles}});
    TorchTensors tensors = tensors_;
    world_.propagate_errors([&] { tensors.assign_roles(roles); });
    return tensors;
  }

  [[nodiscard]] bool has_same_views(const TorchTensors& next) const {
    const auto address = [](const Parameter& parameter) { return parameter.value.data; };
    return !tensors_.has_moved() &&
           std::ranges::equal(next.parameters, tensors_.parameters, {}, address, address);
  }

  /// Collective. Each worker keeps its own values, unless the algorithm needs them equal.
  Optimizer make_optimizer(const TorchTensors& tensors) {
    Options options = on_stream(options_, tensors.current_stream());
    // Some algorithms can only be constructed from a common start, but all can be reset.
    options.broadcast_parameters = true;
    Named values = tensors.trained_;
    values.insert(values.end(), tensors.masters_.begin(), tensors.masters_.end());
    std::vector<std::pair<torch::Tensor, std::string>> own;
    for (const auto& [name, tensor] : differing(world_, values))
      own.emplace_back(tensor, bytes_of(tensor));
    Optimizer optimizer(world_, tensors.parameters, options);
    for (const auto& [tensor, bytes] : own) overwrite(tensor, bytes);
    if (!own.empty()) optimizer.reset_state();
    optimizer.set_batch_weight(batch_weight_);
    return optimizer;
  }

  void adopt(Optimizer optimizer) {
    optimizer.raise(collect_flags());
    static_cast<Optimizer&>(*this) = std::move(optimizer);
  }

  /// Returns views of the optimizer's momentum, under the parameters' names.
  [[nodiscard]] Named momentum_views() const {
    const Buffer flat = momentum();
    Named views;
    for (std::size_t i = 0, offset = 0; flat.size() > 0 && i < tensors_.memory_.size(); ++i) {
      const torch::Tensor& memory = tensors_.memory_[i];
      views.emplace_back(tensors_.trained_[i].first,
                         torch::from_blob(flat.data() + offset, memory.sizes(), memory.strides(),
                                          memory.options().dtype(torch::kFloat32)));
      offset += views.back().second.nbytes();
    }
    return views;
  }

  void rebuild(const Roles& roles) {
    TorchTensors next = with_roles(roles);
    Named frozen;
    for (std::size_t i = 0; i < roles.size(); ++i) {
      if (tensors_.roles_[i] != TorchTensors::trained || roles[i] == TorchTensors::trained)
        continue;
      frozen.emplace_back(tensors_.weights_[i]).second.mutable_grad().reset();
    }
    average(world_, frozen);
    if (world_.all_reduce(has_same_views(next) ? 0 : 1) == 0) {
      tensors_ = std::move(next);
      return Optimizer::reset_state();
    }

    if (rebuilding_loses_state()) {
      warnings_.push_back("the momentum restarts from 0 after step " +
                          std::to_string(tracker_.steps()) +
                          ", since parameters were unfrozen or moved");
    }
    for (const auto& [name, view] : momentum_views()) frozen_momentum_[name] = bytes_of(view);
    Optimizer optimizer = make_optimizer(next);
    optimizer.set_step(tracker_.steps());
    optimizer.set_lr(lr());
    if (optimizer.resolved_options().peers != resolved_options().peers)
      optimizer.set_peers(resolved_options().peers);
    adopt(std::move(optimizer));
    tensors_ = std::move(next);
    stream_ = tensors_.current_stream();
    for (const auto& [name, view] : momentum_views()) {
      const auto saved = frozen_momentum_.extract(name);
      if (saved && saved.mapped().size() == view.nbytes()) overwrite(view, saved.mapped());
    }
  }

  // Checkpoints.

  [[nodiscard]] ModuleState module_state() const {
    Named others = tensors_.not_trained();
    std::erase_if(others, [](const auto& named) { return TorchTensors::can_view(named.second); });
    return {tensors_.roles_, std::move(others), frozen_momentum_, tracker_.history()};
  }

  std::optional<LoadResult> load_as(const Roles& roles, const std::filesystem::path& folder,
                                    std::vector<Parameter> buffers) {
    TorchTensors next = with_roles(roles);
    buffers.insert(buffers.end(), next.buffers.begin(), next.buffers.end());
    std::optional<Optimizer> other;
    if (!has_same_views(next)) other = make_optimizer(next);
    std::optional<LoadResult> result =
        other ? other->load(folder, buffers) : Optimizer::load(folder, buffers);
    if (!result) return result;
    if (other) {
      adopt(std::move(*other));
      stream_ = next.current_stream();
    }
    tensors_ = std::move(next);

    ModuleState state = module_state();
    restore(*result, state);
    frozen_momentum_ = std::move(state.frozen_momentum);
    tracker_.resume(result->step, state.edits);
    ignore_own_writes();
    return result;
  }

  Communicator world_;
  Options options_;
  TorchTensors tensors_;
  c10::Stream stream_;
  EditTracker tracker_;
  double batch_weight_ = 1;
  Momenta frozen_momentum_;            // It is kept until the parameter is unfrozen.
  std::vector<std::string> warnings_;  // The next step returns these.
  std::weak_ptr<void> averaged_;
};

}  // namespace gossip::torch_detail
