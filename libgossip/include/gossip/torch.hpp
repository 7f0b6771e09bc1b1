// The optimizer for LibTorch's modules. This header is opt-in: compile and link with LibTorch 2.4
// or later. The library itself does not depend on it.
#pragma once

#include <gossip/torch_module_optimizer.hpp>

namespace gossip {

/// A replacement for `torch::optim::SGD` or `Adam` that also gossips. `Options::local_optimizer`
/// chooses between them. Each call behaves and throws as the Optimizer's call of the same name.
///
/// Buffers stay local to their worker, but are averaged and saved with the model. Before each
/// collective call the optimizer checks the module for changes: it resets the gossip state after
/// weights are loaded, and rebuilds it after parameters are frozen, unfrozen or moved. Those calls
/// throw an InputError inside `averaged()`.
///
/// On a GPU it works on the stream that is current at construction, and orders every call with the
/// caller's current stream. Its GPU memory comes from LibTorch's caching allocator.
class TorchOptimizer : private torch_detail::ModuleOptimizer {
  using OrderedStream = torch_detail::OrderedStream;

 public:
  /// Collective. Optimizes the module's parameters that require a gradient. Throws an InputError if
  /// there is none, or if one is not dense float32, bfloat16 or float16.
  TorchOptimizer(const Communicator& world, const torch::nn::Module& module,
                 const Options& options = {})
      : TorchOptimizer(world, TorchTensors(module), options) {}

  /// Collective. The same for a chosen set of tensors, whose per-parameter settings may have been
  /// edited.
  TorchOptimizer(const Communicator& world, TorchTensors tensors, const Options& options = {})
      : ModuleOptimizer(world, std::move(tensors), options) {}

  using Optimizer::resolved_options, Optimizer::describe, Optimizer::progress, Optimizer::lr,
      Optimizer::set_lr, Optimizer::prepare_peers, Optimizer::raise, Optimizer::collect_flags,
      Optimizer::abandon;

  /// Frees all gradients. Not collective.
  void zero_grad() { tensors_.clear_gradients(); }

  /// Scales this worker's gradients, for batches of unequal size. Not collective.
  void set_batch_weight(double weight) {
    Optimizer::set_batch_weight(weight);
    batch_weight_ = weight;
  }

  /// Collective, but it waits only for this worker's peers unless the module has changed. Takes a
  /// step with the gradients that autograd has left. Throws an InputError if parameters were
  /// frozen, unfrozen or moved on this worker but not on all.
  StepResult step() {
    const OrderedStream ordered(stream_);
    before_step();
    tensors_.find_gradients();
    for (std::size_t i = 0; const Parameter& each : tensors_.parameters) {
      if (each.half_gradient.size > 0) {
        set_half_gradient(i++, each.half_gradient);
      } else {
        set_gradient(i++, each.gradient);
      }
    }
    StepResult result = Optimizer::step();
    tracker_.record_step(result);
    return with_warnings(std::move(result));
  }

  /// Collective. Gives every worker the learning rate and the momentum or moments of `root`.
  void broadcast_state(int root = 0) {
    const OrderedStream ordered(stream_);
    Optimizer::broadcast_state(root);
  }

  /// Collective. Keeps mixing without gradients until all workers have called it, for a worker that
  /// has run out of data.
  StepResult join() {
    const OrderedStream ordered(stream_);
    before_step();
    StepResult result = tracker_.join([this] { return Optimizer::join(); });
    synchronize();
    ignore_own_writes();
    return with_warnings(std::move(result));
  }

  /// Collective. Rebuilds the topology for that many peers per round.
  void set_peers(int peers) {
    const OrderedStream ordered(stream_);
    synchronize();
    Optimizer::set_peers(peers);
    ignore_own_writes();
  }

  /// Collective. Returns the mean over the workers of the squared distance to the average model.
  double consensus_distance() {
    const OrderedStream ordered(stream_);
    synchronize();
    return Optimizer::consensus_distance();
  }

  /// Restores this worker's own parameters and buffers when it is destroyed.
  struct [[nodiscard]] Averaged {
    AveragedScope parameters;
    /// This covers the buffers that the trainer has added to `TorchTensors::buffers`.
    AveragedBuffers buffers;
    std::shared_ptr<void> module_buffers;
  };
  /// Collective. Swaps in the average parameters and buffers, for example for an evaluation, until
  /// the result is destroyed. This changes no later result.
  Averaged averaged() {
    const OrderedStream ordered(stream_);
    synchronize();
    // The members are destroyed in reverse order. The last one begins this guard, and the first
    // ends it.
    const auto at_end = std::make_shared<std::optional<OrderedStream>>();
    return {averaged_holding(at_end),
            AveragedBuffers(world_, tensors_.added_buffers(), stream_handle()),
            swap_in_average_buffers(at_end)};
  }

  /// Collective. Replaces every worker's parameters and buffers with their average, including
  /// frozen parameters. Integer buffers take rank 0's value.
  void average_parameters() {
    const OrderedStream ordered(stream_);
    synchronize();
    Optimizer::average_parameters();
    torch_detail::average(world_, tensors_.not_trained());
    const std::vector<Parameter> added = tensors_.added_buffers();
    set_values(added, mean_of(world_, added, stream_handle()), stream_handle());
    ignore_own_writes();
  }

  /// Collective. Gives every worker the parameters and buffers of `root`, including frozen
  /// parameters, and then calls `reset_state`.
  void broadcast_parameters(int root = 0) {
    const OrderedStream ordered(stream_);
    record_changes(/*for_step=*/false);
    world_.retry_on_failure(root, [this](int source) { broadcast_model(source); });
    reset_state();
  }

  /// Collective. Reinitialises the algorithm's history from the current weights, and keeps the
  /// momentum.
  void reset_state() {
    const OrderedStream ordered(stream_);
    record_changes(/*for_step=*/false);
    tracker_.accept_weights();
    synchronize();
    Optimizer::reset_state();
    ignore_own_writes();
  }

  /// Collective. Writes a checkpoint that includes the module's buffers and frozen parameters,
  /// keeps the newest `keep`, and returns its path. Throws a NonFiniteError if the model is not
  /// finite.
  std::filesystem::path save(const std::filesystem::path& folder, TrainerState trainer_state = {},
                             int keep = 2) {
    const OrderedStream ordered(stream_);
    synchronize();
    tensors_.find_buffers();
    trainer_state.buffers.insert(trainer_state.buffers.end(), tensors_.buffers.begin(),
                                 tensors_.buffers.end());
    std::filesystem::path path;
    world_.retry_on_failure([&] {
      TrainerState with_module = trainer_state;
      torch_detail::store(world_, module_state(), with_module);
      path = Optimizer::save(folder, with_module, keep);
    });
    return path;
  }

  /// Collective. Resumes from the newest intact checkpoint, or returns nothing if the folder has no
  /// checkpoint. Other parameters may have been frozen when it was saved. Throws an InputError if
  /// no checkpoint is intact or fits the module.
  std::optional<LoadResult> load(const std::filesystem::path& folder,
                                 const std::vector<Parameter>& buffers = {}) {
    const OrderedStream ordered(stream_);
    synchronize();
    std::exception_ptr first_error;
    std::vector<Roles> candidates;
    world_.retry_on_failure(
        [&] { candidates = torch_detail::roles_in(world_, folder, tensors_.roles_); });
    // Only the optimizer can tell which checkpoint is the newest intact one.
    for (const Roles& roles : candidates) {
      try {
        return load_as(roles, folder, buffers);
      } catch (const InputError&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (first_error) std::rethrow_exception(first_error);
    return std::nullopt;
  }

  // A name from release 0.1.
  using Optimizer::choices;
};

}  // namespace gossip
