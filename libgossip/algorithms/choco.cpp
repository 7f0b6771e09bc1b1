// CHOCO-SGD (Koloskova and others, 2019), as compressed push-sum on any periodic schedule. Each
// worker has a public copy h[p] of its x for each phase p, which its peers in that phase hold too.
//
//   start round t:   q = C(x - h[p]);  send q and y
//   finish round t:  h_i[p] += q_i;  x += γ (Σ W[j,i] h_i[p] - h[p]);  y += γ (Σ W[j,i] y_i - y)
//
//   with overlap:     x -= η d;  finish round t-1;  start round t
//   without overlap:  x -= η d;  start round t;     finish round t
#include "libgossip/algorithms/public_copies.hpp"
#include "libgossip/algorithms/round_algorithm.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

class Choco final : public RoundAlgorithm {
 public:
  explicit Choco(Worker& own_worker) : RoundAlgorithm(own_worker, /*in_place=*/false) {}

  void begin(bool workers_agree) override {
    if (worker.plan->options.copies == "zero" && worker.state.scalar("step") == 0) return;
    if (!workers_agree) return restart_copies();
    copies_.assign(z);
    worker.run();
  }

  void change_plan(std::shared_ptr<const Plan> next) override {
    finish_rounds();
    worker.adopt(std::move(next));
    copies_.bind();
    restart_copies();
  }

 private:
  Codec& codec_of(std::int64_t round) override {
    return static_cast<double>(round) < exact_rounds_ ? *exact_codec_ : *worker.codec;
  }

  void start(Round& round, std::int64_t number, const Sum& ahead) override {
    worker.address(round.sent, codec_of(number), number);
    worker.encode(round.sent, y * (z + ahead) - copies_.own(number));
    worker.run();
    round.exchange.start(round.sent, y);
  }

  // Only now does the round move mass, so the average model need not look at those in flight.
  void finish(Round& round) override {
    const std::span<const Arrival> arrivals = round.exchange.arrivals();
    copies_.add(round.sent, arrivals);
    y = copies_.mix(round.exchange.round(), *worker.plan->consensus_stepsize, y, arrivals);
  }

  /// From zero copies, an uncompressed round of each phase makes h = x.
  void restart_copies() {
    copies_.assign({});
    worker.run();
    exact_rounds_ = static_cast<double>(copies_.phases());
  }

  double& exact_rounds_ = worker.state.scalar("exact_rounds");
  PublicCopies copies_{worker};
  std::unique_ptr<Codec> exact_codec_ = worker.backend.make_codec(make_compressor("none"));
};

void declare(const Plan& plan, StateList& list) {
  RoundAlgorithm::declare(plan, list);
  PublicCopies::declare(plan, list);
  list.scalars.insert({"exact_rounds", 0});
}

void check_period(const Plan& plan, int /*worker*/) {
  const Topology& topology = plan.schedule->topology();
  if (topology.traits().period) return;
  throw InputError(fmt::format(
      "'choco' keeps model copies for each phase, so it needs a schedule that repeats, and "
      "topology '{}' never does; give it a period, as in random-matching:period=8, or use "
      "algorithm 'sgp' with compressor 'int8'",
      topology.name()));
}

}  // namespace

const Method methods::choco{.can_overlap = true,
                            .uses_stepsize = true,
                            .tolerated_loss = Compressor::Loss::heavy,
                            .check = check_period,
                            .declare = declare,
                            .make = construct<Choco>};

}  // namespace gossip
