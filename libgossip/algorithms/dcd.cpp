// Difference compression (Tang and others, 2018):  x += C(W x - η d - x).
//
// The peers know x exactly. A worker keeps it as h, and keeps its row of (W - I) h as u. So
// whatever has changed z since the last round counts as -η d.
#include "libgossip/algorithms/built_in.hpp"

#include <gossip/experimental/blocking_exchange.hpp>

namespace gossip {
namespace {

class Dcd final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void begin(bool workers_agree) override { workers_agree ? restart() : publish(); }

  void restart() override {
    pass.assign(h_, z);
    pass.assign(u_, {});
  }

  void communicate(double /*lr*/) override {
    exchange_.run(z - h_ + u_, context.start_round());
    pass.decode_add(h_, 1, exchange_.sent());
    exchange_.add_mixing(u_, 1);
    pass.assign(z, h_);
  }

  void take_over_from(Algorithm& /*previous*/) override { publish(); }

 private:
  /// Tells the peers x exactly, with one uncompressed round.
  void publish() {
    restart();
    exchange_.run(z, 0, /*lossless=*/true);
    exchange_.add_mixing(u_, 1);
  }

  Vector h_ = context.vector("copy");
  Vector u_ = context.vector("pull");
  BlockingExchange exchange_{context};
};

}  // namespace

Method methods::dcd(Spec& /*spec*/) {
  return {.has_own_copies = true,
          .tolerated_loss = Compressor::Loss::heavy,
          .check = require_static_doubly_stochastic,
          .make = construct<Dcd>()};
}

}  // namespace gossip
