// Difference compression (Tang and others, 2018):  x += C(W x - η d - x).
//
// Peers know x exactly, as its public copy h. Whatever has moved z away from h since the last round
// counts as -η d.
#include "libgossip/algorithms/public_copies.hpp"
#include "libgossip/algorithms/trade.hpp"

namespace gossip {
namespace {

class Dcd final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void begin(bool workers_agree) override { workers_agree ? restart() : publish(); }

  void restart() override {
    copies_.assign(z);
    worker.run();
  }

  void step(double lr) override {
    const std::int64_t round = worker.next_round();
    worker.descend(lr);
    copies_.mix(round);
    trade_.run(z - copies_.own(round), round);
    copies_.add(trade_.sent(), trade_.inbox());
    pass.assign(z, copies_.own(round));
    worker.run();
  }

  void change_plan(std::shared_ptr<const Plan> next) override {
    worker.adopt(std::move(next));
    copies_.bind();
    publish();
  }

 private:
  void publish() {
    copies_.assign({});
    trade_.run_exact(z, 0);
    copies_.add(trade_.sent(), trade_.inbox());
    worker.run();
  }

  PublicCopies copies_{worker};
  Trade trade_{worker};
};

}  // namespace

const Method methods::dcd{.tolerated_loss = Compressor::Loss::heavy,
                          .check = require_static_doubly_stochastic,
                          .declare = PublicCopies::declare,
                          .make = construct<Dcd>};

}  // namespace gossip
