// CHOCO-SGD (Koloskova and others, 2019), as compressed push-sum on any periodic schedule. Each
// worker has a public copy h[p] of its x for each phase p, which its peers in that phase hold too.
//
//   start round t:   q = C(x - h[p]);  send q and y
//   finish round t:  h_i[p] += q_i;  x += γ (Σ W[j,i] h_i[p] - h[p]);  y += γ (Σ W[j,i] y_i - y)
//
//   with overlap:     x -= η d;  finish round t-1;  start round t
//   without overlap:  x -= η d;  start round t;     finish round t
#include "libgossip/algorithms/built_in.hpp"

#include <gossip/experimental/public_copies.hpp>
#include <gossip/experimental/push_sum.hpp>

namespace gossip {
namespace {

class Choco final : public PushSum {
 public:
  explicit Choco(Context& own_context) : PushSum(own_context, /*in_place=*/false) {}

  void begin(bool workers_agree) override {
    if (plan.options.copies == "zero" && context.step.number == 0) return;
    if (!workers_agree) return restart_copies();
    copies_.assign(z);
  }

  // The rounds in flight update the old graph's copies, which the new graph does not have.
  void prepare_replacement() override { finish_rounds(); }
  void take_over_from(Algorithm& previous) override {
    PushSum::take_over_from(previous);
    restart_copies();
  }

 private:
  void start(Round& round, std::int64_t number, const Sum& extrapolation) override {
    send(round, number, y * (z + extrapolation) - copies_.own(number), y);
  }

  // Only now does the round move mass, so the average model need not include rounds in flight.
  void finish(Round& round) override {
    const std::span<const PeerMessage> received = round.exchange.receive();
    copies_.add(round.sent, received);
    y = copies_.mix(round.exchange.round(), context.consensus_stepsize(), y, received);
  }

  /// From zero copies, one uncompressed round of each phase makes h = x.
  void restart_copies() {
    copies_.assign({});
    lossless_rounds_ = static_cast<double>(copies_.phases());
  }
  [[nodiscard]] bool is_lossless(std::int64_t round) const override {
    return static_cast<double>(round) < lossless_rounds_;
  }

  double& lossless_rounds_ = context.scalar("exact_rounds");
  PublicCopies copies_{context};
};

}  // namespace

Method methods::choco(Spec& /*spec*/) {
  return {.can_overlap = true,
          .can_extrapolate = true,
          .takes_outer_optimizer = true,
          .keeps_history = false,
          .uses_copies = true,
          .uses_stepsize = true,
          .tolerated_loss = Compressor::Loss::heavy,
          .can_share_memory = true,
          .check = require_period,
          .make = construct<Choco>()};
}

}  // namespace gossip
