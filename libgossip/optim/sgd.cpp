#include "libgossip/optim/local_optimizer.hpp"

#include <algorithm>

namespace gossip {
namespace {

/// SGD as in `torch.optim.SGD`. Without momentum, `m` is absent.
class Sgd : public LocalOptimizer {
 public:
  Sgd(Bucket& own_bucket, Vector m, bool nesterov)
      : bucket(own_bucket), m_(m), nesterov_(nesterov) {}

  void step(Pass& pass, Vector target, Gradients& gradients, double lr) override {
    pass.add(stages::Sgd{bucket.values(), bucket.slice(gradients.vector()), m_,
                         bucket.tensors.options().for_kernels() + bucket.first(),
                         static_cast<float>(lr), nesterov_, target,
                         static_cast<float>(gradients.weight), gradients.factor()});
  }

 protected:
  Bucket& bucket;

 private:
  Vector m_;
  bool nesterov_;
};

/// Quasi-global momentum (Lin and others, 2021):
///
///   x' = W (x - η (g + β m));  m = β m + (1 - β)(x - x') / η
class QuasiGlobalSgd final : public Sgd {
 public:
  QuasiGlobalSgd(Bucket& own_bucket, double beta) : Sgd(own_bucket, {}, false), beta_(beta) {}

  void step(Pass& pass, Vector target, Gradients& gradients, double lr) override {
    pass.assign(x_, bucket.values());
    Sgd::step(pass, target, gradients, lr);
    trained_m_.point_into(whole_m_, [&](std::size_t i) {
      return gradients.has(i) && bucket.tensors.options()[i].lr_factor > 0;
    });
    has_stepped_ = std::ranges::any_of(trained_m_.on_host(), std::identity());
    if (!has_stepped_) return;
    pass.assign(target, target - lr * decay(lr) * bucket.slice(trained_m_.vector()));
  }

  void after_mixing(Pass& pass, double lr) override {
    if (!has_stepped_ || lr < least_divisible_lr) return;
    const Vector m = bucket.slice(whole_m_);
    pass.assign(x_, x_ - bucket.values());
    pass.assign(m, decay(lr) * m + (1 - beta_) / lr * x_);
    last_lr_ = lr;
  }

 private:
  [[nodiscard]] double decay(double lr) const { return beta_ * velocity_scale(last_lr_, lr); }

  double beta_;
  Vector whole_m_ = flat(momentum_of(bucket.state));
  Gradients trained_m_{bucket.tensors.backend()};  // It leaves out frozen tensors.
  Vector x_ = bucket.vector("before", Lifetime::scratch);
  double& last_lr_ = bucket.scalar("momentum.last_lr", Lifetime::optimizer, INFINITY);
  bool has_stepped_ = false;
};

}  // namespace

const Buffer& momentum_of(State& state) { return state.vector("momentum", Lifetime::optimizer); }

std::unique_ptr<LocalOptimizer> make_sgd(Bucket& bucket, const Options& options) {
  if (options.quasi_global) return std::make_unique<QuasiGlobalSgd>(bucket, options.momentum);
  const Vector m = options.momentum > 0 ? bucket.slice(flat(momentum_of(bucket.state))) : Vector();
  return std::make_unique<Sgd>(bucket, m, options.nesterov);
}

}  // namespace gossip
