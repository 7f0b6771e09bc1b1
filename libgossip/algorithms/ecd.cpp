// Extrapolation compression (Tang and others, 2018). In round k, from 1:
//
//   x' = W h - η d;  q = C((1 - k/2) x + (k/2) x');  h = (1 - 2/k) h + (2/k) q where q was sent
//
// Each peer sends different elements, so each needs a copy h of its own.
#include "libgossip/algorithms/built_in.hpp"

#include <gossip/experimental/blocking_exchange.hpp>

namespace gossip {
namespace {

class Ecd final : public Algorithm {
 public:
  explicit Ecd(Context& own_context) : Algorithm(own_context) {
    for (std::size_t i = 0; i < neighbours_.in.size(); ++i) {
      copies_.push_back(context.vector("copy." + std::to_string(i)));
    }
  }

  void begin(bool workers_agree) override { workers_agree ? restart() : publish(); }

  void restart() override {
    pass.assign(x_, z);
    pass.assign(own_, z);
    for (const Vector h : copies_) pass.assign(h, z);
  }

  void communicate(double /*lr*/) override {
    pass.assign(z, z - x_ + neighbours_.keep * own_);
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      pass.assign(z, z + neighbours_.in[i].weight * copies_[i]);
    }
    ++k_;
    exchange_.run((1 - k_ / 2) * x_ + k_ / 2 * z, context.start_round());

    pass.assign(x_, z);
    update_copy(own_, exchange_.sent());
    for (std::size_t i = 0; i < copies_.size(); ++i)
      update_copy(copies_[i], exchange_.received()[i].message);
  }

  void take_over_from(Algorithm& /*previous*/) override { publish(); }

 private:
  void update_copy(Vector h, const Message& message) {
    pass.assign(q_, {});
    pass.decode_add(q_, 1, message);
    pass.assign_where(sparse_ ? q_ : Vector(), h, (1 - 2 / k_) * h + 2 / k_ * q_);
  }

  /// Sets the copies exactly, with one uncompressed round.
  void publish() {
    restart();
    exchange_.run(z, 0, /*lossless=*/true);
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      pass.assign(copies_[i], {});
      pass.decode_add(copies_[i], 1, exchange_.received()[i].message);
    }
  }

  const bool sparse_ = plan.compressor->traits().sparse;
  double& k_ = context.scalar("k");
  Vector x_ = context.vector("last");
  Vector own_ = context.vector("copy");
  Vector q_ = context.vector("decoded", Lifetime::scratch);
  const Neighbourhood neighbours_ = context.neighbours(0);
  std::vector<Vector> copies_;
  BlockingExchange exchange_{context};
};

}  // namespace

Method methods::ecd(Spec& /*spec*/) {
  return {.has_own_copies = true,
          .tolerated_loss = Compressor::Loss::heavy,
          .check = require_static_doubly_stochastic,
          .make = construct<Ecd>()};
}

}  // namespace gossip
