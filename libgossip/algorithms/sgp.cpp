// Stochastic gradient push (Assran and others, 2019). On doubly stochastic weights it is D-PSGD
// (Lian and others, 2017). Worker j has x = y z, and W[j,i] is the share that it gets from peer i.
//
//   start round t:   send q = z and y;  owed = (1 - W[j,j]) y
//   finish round t:  x += Σ W[j,i] y_i q_i - owed q;  y += Σ W[j,i] y_i - owed
//
//   with overlap:     x -= η d;  finish round t-1;  start round t
//   without overlap:  x -= η d;  start round t;     finish round t
//
// A worker subtracts what it sent only when the round finishes. So a change of z in between, from
// a local step or from the trainer, has the worker's full weight y. And since a message is z and
// not a share of x, one buffer serves all peers.
#include "libgossip/algorithms/built_in.hpp"

#include <gossip/experimental/push_sum.hpp>

namespace gossip {
namespace {

class Sgp final : public PushSum {
 public:
  explicit Sgp(Context& own_context)
      : PushSum(own_context, /*in_place=*/own_context.plan.compressor->traits().fixed_size) {}

  void begin(bool /*workers_agree*/) override {
    if (plan.overlap) start_next();
  }

  // The rounds in flight are mixed into a copy, so evaluating changes no later result.
  double estimate_into(Vector target) override {
    double weight = PushSum::estimate_into(target);
    for_each_in_flight([&](Round& round) { weight = mix(target, weight, round); });
    return weight;
  }

  void migrate_from_format_1() override;

 private:
  void start(Round& round, std::int64_t number, const Sum& extrapolation) override {
    const auto [value, weight] = without_owed_shares();
    send(round, number, value + extrapolation, weight);
    if (plan.overlap || is_compressed_) {
      round.weight_owed = (1 - round.exchange.self_weight()) * weight;
    } else {
      y *= round.exchange.self_weight();  // Here q stays equal to z, so it need not be read again.
    }
  }

  void finish(Round& round) override { y = mix(z, y, round); }

  /// Applies the round to x = weight * value, and returns the new weight.
  double mix(Vector value, double weight, Round& round) {
    const std::span<const PeerMessage> received = round.exchange.receive();

    // y += Σ W[j,i] y_i - owed
    weight -= round.weight_owed;
    for (const PeerMessage& q : received) weight += q.weight * q.header;

    // The coefficients are rounded first. They then sum to 1, so equal workers stay equal.
    const auto share = [weight](double part) { return static_cast<float>(part / weight); };
    double own_share = 1 - static_cast<double>(share(-round.weight_owed));
    for (const PeerMessage& q : received) own_share -= share(q.weight * q.header);

    // z = (x + Σ W[j,i] y_i q_i - owed q) / y
    pass.assign(value, own_share * value);
    if (round.weight_owed != 0) pass.decode_add(value, share(-round.weight_owed), round.sent);
    for (const PeerMessage& q : received) {
      pass.decode_add(value, share(q.weight * q.header), q.message);
    }
    return weight;
  }

  /// Returns z and y, less what stale rounds still owe, since that must not be sent twice.
  std::pair<Vector, double> without_owed_shares() {
    if (!has_round_in_flight()) return {z, y};
    double weight = y;
    for_each_in_flight([&](const Round& round) { weight -= round.weight_owed; });
    pass.assign(unsent_, y / weight * z);
    for_each_in_flight([&](const Round& round) {
      pass.decode_add(unsent_, -round.weight_owed / weight, round.sent);
    });
    return {unsent_, weight};
  }

  const bool is_compressed_ = plan.compressor->traits().loss != Compressor::Loss::none;
  const Vector unsent_ = plan.options.staleness > 0 ? context.vector("unsent", Lifetime::scratch)
                                                    : Vector();
};

// In format 1 an Optimizer subtracted its shares when sending. This adds the last round's back.
void Sgp::migrate_from_format_1() {
  if (!has_round_in_flight() || plan.role == Role::mixer) return;
  Round& round = round_of_age(1);
  const double kept = round.exchange.self_weight();
  y /= kept;
  round.weight_owed = (1 - kept) * y;
  encoder.encode(round.sent, round.exchange.round(), z);
  if (!is_compressed_) return;
  pass.assign(z, kept * z);
  pass.decode_add(z, 1 - kept, round.sent);
}

}  // namespace

Method methods::sgp(Spec& /*spec*/) {
  return {.can_overlap = true,
          .can_be_stale = true,
          .can_extrapolate = true,
          .takes_outer_optimizer = true,
          .keeps_history = false,
          .takes_int8 = true,
          .can_share_memory = true,
          .check = require_self_weight_if_stale,
          .make = construct<Sgp>()};
}

Method methods::dpsgd(Spec& spec) {
  Method method = sgp(spec);
  method.check = require_doubly_stochastic;
  return method;
}

}  // namespace gossip
