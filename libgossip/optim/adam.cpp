#include "libgossip/optim/local_optimizer.hpp"

#include <array>
#include <cmath>

namespace gossip {
namespace {

/// Adam and AdamW as in `torch.optim`.
class Adam final : public LocalOptimizer {
 public:
  Adam(Bucket& bucket, bool decoupled) : bucket_(bucket), decoupled_(decoupled) {}

  void step(Pass& pass, Vector target, Gradients& gradients, double lr) override {
    // As in PyTorch, a tensor counts only the steps in which it has a gradient.
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      assumed_steps_[i].reset();
      if (!gradients.has(bucket_.first() + i)) continue;
      const TensorOptions& options = bucket_.tensors.options()[bucket_.first() + i];
      corrections_.set(i, bias_correction(++steps_[i], options.beta1, options.beta2));
      assumed_steps_[i] = steps_[i];
    }
    may_have_skipped_ = gradients.is_masked();
    pass.add(stages::Adam{bucket_.values(), bucket_.slice(gradients.vector()),
                          bucket_.slice(flat(state_.first)), bucket_.slice(flat(state_.second)),
                          bucket_.tensors.options().for_kernels() + bucket_.first(),
                          corrections_.for_kernels(), static_cast<float>(lr), decoupled_, target,
                          static_cast<float>(gradients.weight), gradients.factor()});
  }

  void update_step_counts() override {
    if (!std::exchange(may_have_skipped_, false)) return;
    if (!bucket_.tensors.backend().gradient_mask()->was_set()) return;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      // A count that the trainer has overwritten since the step is left alone.
      if (assumed_steps_[i] == steps_[i]) --steps_[i];
    }
  }

 private:
  /// Most tensors have the same correction as the one before them, so the last is cached.
  AdamCorrection bias_correction(double steps, double beta1, double beta2) {
    if (const std::array key{steps, beta1, beta2}; std::exchange(cached_key_, key) != key) {
      cached_ = {static_cast<float>(1 / (1 - std::pow(beta1, steps))),
                 static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, steps)))};
    }
    return cached_;
  }

  Bucket& bucket_;
  bool decoupled_;
  AdamState state_ = adam_state_of(bucket_);
  std::span<double> steps_ =
      state_.steps.as<double>().subspan(bucket_.first(), bucket_.parameters().size());
  TensorTable<AdamCorrection> corrections_{bucket_.backend()};
  // These are the counts that the last step wrote.
  std::vector<std::optional<double>> assumed_steps_ =
      std::vector<std::optional<double>>(steps_.size());
  bool may_have_skipped_ = false;
  std::array<double, 3> cached_key_{};
  AdamCorrection cached_;
};

}  // namespace

AdamState adam_state_of(const Bucket& bucket) {
  return {bucket.state.vector("adam.first", Lifetime::optimizer),
          bucket.state.vector("adam.second", Lifetime::optimizer),
          bucket.state.numbers("adam.steps", bucket.tensors.size(), Lifetime::optimizer)};
}

const char* find_error(const AdamParameters& adam) {
  const auto is_beta = [](double beta) { return beta >= 0 && beta < 1; };
  if (!is_beta(adam.beta1) || !is_beta(adam.beta2))
    return "each beta must be at least 0 and below 1";
  return static_cast<float>(adam.epsilon) > 0 ? nullptr : "eps must be above 0";
}

std::unique_ptr<LocalOptimizer> make_adam(Bucket& bucket, const AdamSettings& settings) {
  return std::make_unique<Adam>(bucket, settings.decoupled);
}

}  // namespace gossip
