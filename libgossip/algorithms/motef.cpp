// MoTEF (Islamov and others, 2024): compression with momentum and gradient tracking, on static
// symmetric weights. With λ = 1 it is BEER (Zhao and others, 2022). Each worker has a momentum m, a
// tracker v of the workers' mean momentum, and public copies h of x and p of v. With L = W - I:
//
//   m' = (1 - λ) m + λ d;  v += γ L p + m' - m;  p += C(v - p)
//   x += γ L h - η v;  h += C(x - h)
//
// The first step sets m = v = d, and sends no p. The copies are read only in the next step, so
// overlap changes no result.
//
// This file uses only the public headers, as a plugin would.
#include <gossip/experimental/algorithm.hpp>
#include <gossip/experimental/public_copies.hpp>

namespace gossip {
namespace {

/// The public copies of one vector, with the transfers that keep them close to it.
class CompressedCopies {
 public:
  CompressedCopies(Context& context, const std::string& prefix)
      : copies(context, prefix), context_(context) {}

  /// Sends C(value - own copy).
  void start(Vector value, std::int64_t round, bool lossless = false) {
    encoder_.encode(sent_, round, value - copies.own(round), lossless);
    exchange_.start(context_.neighbours(round), {&sent_, 1});
  }

  /// Adds the messages in flight to the copies.
  void finish() {
    if (!exchange_.in_flight()) return;
    copies.add(sent_, exchange_.wait_all());
    exchange_.close();
  }

  PublicCopies copies;

 private:
  Context& context_;
  Encoder encoder_{context_};
  Exchange exchange_ = context_.make_exchange();
  Message sent_;
};

class Motef final : public Algorithm {
 public:
  Motef(Context& own_context, double lambda) : Algorithm(own_context), lambda_(lambda) {}

  void begin(bool workers_agree) override {
    if (plan.options.copies == "zero" && context.step.number == 0) return;
    if (workers_agree) return restart();
    h_.start(z, 0, /*lossless=*/true);
    h_.finish();
  }

  void restart() override { h_.copies.assign(z); }

  void local_step(double lr) override {
    const double lambda = std::exchange(has_momentum_, 1) == 0 ? 1 : lambda_;
    // change = m' - m
    pass.assign(change_, -lambda * m_);
    context.local_step(change_, -lambda);
    pass.assign(m_, m_ + change_);
    pass.assign(v_, v_ + change_);
    pass.assign(z, z - lr * v_);
  }

  void communicate(double lr) override {
    finish_rounds();
    const std::int64_t round = context.start_round();
    const double gamma = context.consensus_stepsize();
    // change = γ L p, which the local step has left out of v
    pass.assign(change_, {});
    p_.copies.add_differences(change_, gamma, round, difference_);
    pass.assign(v_, v_ + change_);
    pass.assign(z, z - lr * change_);
    h_.copies.add_differences(z, gamma, round, difference_);

    h_.start(z, round);
    if (round > 0) p_.start(v_, round);
    if (!plan.overlap) finish_rounds();
  }

  void finish_rounds() override {
    h_.finish();
    p_.finish();
  }
  void wait_all() override { finish_rounds(); }

 private:
  double lambda_;
  // The workers' v and m must have the same sum, so neither outlives a failure.
  Vector m_ = context.vector("tracked_momentum");
  Vector v_ = context.vector("tracker");
  double& has_momentum_ = context.scalar("has_momentum");
  Vector change_ = context.vector("change", Lifetime::scratch);
  Vector difference_ = context.vector("difference", Lifetime::scratch);
  CompressedCopies h_{context, "parameters."};
  CompressedCopies p_{context, "tracker."};
};

}  // namespace

namespace methods {

// NOLINTNEXTLINE(misc-use-internal-linkage): built_in.hpp declares it for the registry.
Method motef(Spec& spec) {
  const double lambda = spec.take_number("lambda").value_or(0.1);
  if (lambda <= 0 || lambda > 1) spec.fail("lambda must be above 0 and at most 1");
  return {.needs_gradients = true,
          .can_overlap = true,
          .uses_copies = true,
          .uses_stepsize = true,
          .tolerated_loss = Compressor::Loss::heavy,
          .has_momentum = lambda < 1,
          .make_schedule = static_symmetric_schedule,
          .make = construct<Motef>(lambda)};
}

}  // namespace methods
}  // namespace gossip
