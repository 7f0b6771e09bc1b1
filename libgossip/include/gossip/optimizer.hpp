#pragma once

#include <gossip/buffer.hpp>
#include <gossip/gossiper.hpp>

#include <cstddef>
#include <vector>

namespace gossip {

/// Adam's hyperparameters for one tensor, as in `torch.optim.Adam`.
struct AdamParameters {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

/// Views of Adam's state, which the optimizer owns.
struct AdamState {
  /// The first and second moments, one tensor after the other, on the tensors' device.
  Buffer first;
  Buffer second;
  /// A double for each tensor, on the host: the number of steps in which it had a gradient.
  Buffer steps;
};

/// SGD or Adam on one worker's tensors, fused with gossip between the workers. Gossiper has the
/// calls for evaluating and saving, and the rules that hold for all calls.
///
/// An index is a tensor's position in the constructor's list. The setters are not collective, and
/// apply from the next step on. They throw an InputError for an index or a value out of range.
class Optimizer : public Gossiper {
 public:
  /// Collective. If the workers disagree on options or on the tensors' order, sizes or shapes, or
  /// any of them cannot use these, all throw the same InputError.
  Optimizer(const Communicator& world, const std::vector<Parameter>& parameters,
            const Options& options = {});

  /// Collective, but it waits only for its peers. Takes a local step along the current gradients,
  /// and mixes the parameters with those of the peers.
  StepResult step();
  /// Acts as `step`, but if the one float in `flag` is not 0, this worker mixes as if it had no
  /// gradients. The flag is on the tensors' device, like the `found_inf` of a loss scaler, and is
  /// read in stream order. The host waits for it only where the algorithm depends on it: in a
  /// group, with quasi-global momentum, and where workers share one model. Throws an InputError if
  /// the flag is not one float on that device.
  StepResult step_unless(ConstView flag);

  /// Where workers share one model, as under `allreduce`, one that has joined keeps taking the
  /// others' steps, with their learning rate.
  using Gossiper::join;

  /// Collective. Gives every worker the learning rate of `root`, and its momentum or Adam's
  /// moments. Throws an InputError if `root` is not a rank.
  void broadcast_state(int root = 0);

  /// Returns the learning rate.
  [[nodiscard]] double lr() const;
  /// Sets the learning rate. Workers that share one model, as under `allreduce`, must be given the
  /// same one. If they are not, all use the largest, and the step warns.
  void set_lr(double lr);

  /// Multiplies this worker's gradients, after clipping; a checkpoint does not keep the weight.
  /// With unequal batches, give the batch's size over the workers' mean batch size, so that every
  /// sample weighs the same.
  void set_batch_weight(double weight);

  /// Points a tensor's gradient at other memory; an empty view clears it. Throws an InputError if
  /// its size or device differs from the tensor's.
  void set_gradient(std::size_t index, ConstView gradient);
  /// Does the same for a bfloat16 or float16 gradient.
  void set_half_gradient(std::size_t index, ConstHalfView gradient);

  /// Returns one tensor's hyperparameters.
  [[nodiscard]] ParameterOptions parameter_options(std::size_t index) const;
  /// Each of these changes one hyperparameter of one tensor; a checkpoint does not keep them. The
  /// momentum cannot change if `Options::momentum` is 0, or if it is quasi-global.
  void set_lr_factor(std::size_t index, double lr_factor);
  void set_weight_decay(std::size_t index, double weight_decay);
  void set_momentum(std::size_t index, double momentum);
  /// Replaces all three, so a field that is left out takes its default in `ParameterOptions`.
  void set_parameter_options(std::size_t index, const ParameterOptions& options);
  /// Changes one tensor's betas and epsilon. Throws an InputError unless the local optimizer is
  /// `adam` or `adamw`.
  void set_adam(std::size_t index, const AdamParameters& parameters);

  /// Returns the momentum of `sgd`, one tensor after the other, to read or edit between steps. It
  /// is empty if there is none, or if a group shares it. After `load`, ask for it again.
  [[nodiscard]] Buffer momentum() const;
  /// Returns the same for `adam` and `adamw`. It calls `update_step_counts`.
  [[nodiscard]] AdamState adam_state() const;
  /// On a GPU, Adam's `steps` count a `step_unless` before the host knows its flag. This waits for
  /// that flag and corrects them, as every collective call does.
  void update_step_counts() const;

  // Names from release 0.1.
  [[nodiscard]] Rates rates(std::size_t index) const { return parameter_options(index); }
  void set_rates(std::size_t index, const Rates& rates) { set_parameter_options(index, rates); }
};

}  // namespace gossip
