#include "test/support/plain_trainer.hpp"

#include <cmath>

namespace gossip::test {

PlainTrainer::PlainTrainer(const Problem& problem, Options options)
    : z(problem.start[0].begin(), problem.start[0].end()),
      lr(options.lr),
      frozen(problem.tensor_sizes.size()),
      problem_(problem),
      options_(std::move(options)),
      tensor_steps_(frozen.size()),
      first_moment_(z.size()),
      second_moment_(z.size()) {
  reset();
}

void PlainTrainer::reset() {
  set_anchor();
  velocity_.assign(z.size(), 0);
}

void PlainTrainer::step() {
  std::vector<double> gradient;
  double squares = 0;
  for (std::size_t t = 0, i = 0; t < frozen.size(); ++t) {
    for (std::size_t k = 0; k < problem_.tensor_sizes[t]; ++k, ++i) {
      gradient.push_back(frozen[t] ? 0 : problem_.a[0][i] * (z[i] - problem_.b[0][i]));
      squares += gradient[i] * gradient[i];
    }
  }
  const double limit = options_.clip_norm;
  const double scale = limit > 0 ? std::min(1.0, limit / std::sqrt(squares)) : 1;
  for (std::size_t t = 0, first = 0; t < frozen.size(); first += problem_.tensor_sizes[t++]) {
    if (frozen[t]) continue;
    ++tensor_steps_[t];
    for (std::size_t i = first; i < first + problem_.tensor_sizes[t]; ++i) {
      z[i] -= lr * direction(i, scale * gradient[i], tensor_steps_[t]);
    }
  }
  ++steps_;
  if (options_.slowmo != "none" && steps_ % std::stoi(options_.slowmo) == 0) take_slow_step();
  if (options_.outer_optimizer != "none") take_outer_step(OuterRule(options_, problem_));
}

double PlainTrainer::direction(std::size_t i, double gradient, int steps) {
  const std::string& rule = options_.local_optimizer;
  const double decay = options_.weight_decay * z[i];
  if (rule == "sgd")
    return first_moment_[i] = options_.momentum * first_moment_[i] + gradient + decay;

  const bool decoupled = rule.starts_with("adamw");
  const double beta1 = rule.ends_with("beta1=0.8") ? 0.8 : 0.9;
  if (!decoupled) gradient += decay;
  first_moment_[i] = beta1 * first_moment_[i] + (1 - beta1) * gradient;
  second_moment_[i] = 0.999 * second_moment_[i] + 0.001 * gradient * gradient;
  const double denominator = std::sqrt(second_moment_[i] / (1 - std::pow(0.999, steps))) + 1e-8;
  return first_moment_[i] / (1 - std::pow(beta1, steps)) / denominator + (decoupled ? decay : 0);
}

void PlainTrainer::take_slow_step() {
  const double beta = std::stod(options_.slowmo.substr(options_.slowmo.find(':') + 1));
  for (std::size_t i = 0; i < z.size(); ++i) {
    velocity_[i] = beta * std::min(1.0, lr / slow_lr_) * velocity_[i] + (z[i] - anchor_[i]);
    z[i] = anchor_[i] += velocity_[i];
  }
  slow_lr_ = lr;
}

void PlainTrainer::take_outer_step(const OuterRule& outer) {
  if (const auto fragment = outer.fragment_at(steps_ + outer.delay)) {
    sent_ = z;
    for (std::size_t i = outer.starts[*fragment]; i < outer.starts[*fragment + 1]; ++i) {
      const double d = anchor_[i] - z[i];
      velocity_[i] = outer.momentum * velocity_[i] + d;
      anchor_[i] -= outer.lr * (d + outer.momentum * velocity_[i]);
    }
  }
  const auto fragment = outer.fragment_at(steps_);
  if (!fragment || sent_.empty()) return;
  for (std::size_t i = outer.starts[*fragment]; i < outer.starts[*fragment + 1]; ++i) {
    z[i] = anchor_[i] + (outer.alpha ? *outer.alpha * (z[i] - anchor_[i]) : z[i] - sent_[i]);
  }
  sent_.clear();
}

}  // namespace gossip::test
