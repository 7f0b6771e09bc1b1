// CHOCO-SGD (Koloskova and others, 2019), as compressed push-sum on any periodic schedule. For each
// phase p a worker keeps its public copy h[p], and u[p], its own row of (W - I) h[p].
//
//   start round t:   q = C(x - h[p]);  send q and y
//   finish round t:  h[p] += q;  u[p] += Σ W[j,i] q_i - q;  x += γ u[p];  y += γ (Σ W[j,i] y_i - y)
//
//   with overlap:     x -= η d;  finish round t-1;  start round t
//   without overlap:  x -= η d;  start round t;     finish round t
//
// Keeping u rather than W h spares a pass the reading of a second h. And u is small near consensus,
// so its rounding errors, which the sum of x would feel in every round, are small too.
#include "libgossip/algorithms/round_algorithm.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

std::int64_t period_of(const Plan& plan) { return plan.schedule->representative_rounds(); }
std::string copy_name(std::int64_t phase) { return fmt::format("copy.{}", phase); }
std::string pull_name(std::int64_t phase) { return fmt::format("pull.{}", phase); }

class Choco final : public RoundAlgorithm {
 public:
  explicit Choco(Worker& own_worker) : RoundAlgorithm(own_worker, /*in_place=*/false) {
    bind_phases();
  }

  void begin(bool workers_agree) override {
    if (worker.plan->options.copies == "zero" && worker.state.scalar("step") == 0) return;
    if (!workers_agree) return restart_copies();
    for (std::size_t p = 0; p < phases_.size(); ++p) {
      const double row_sum =
          worker.plan->schedule->neighbourhood(worker.rank, static_cast<std::int64_t>(p)).row_sum();
      pass.assign(phases_[p].h, z);
      pass.assign(phases_[p].u, (row_sum - 1) * z);
      worker.run();
    }
  }

  void change_plan(std::shared_ptr<const Plan> next) override {
    finish_rounds();
    worker.adopt(std::move(next));
    bind_phases();
    restart_copies();
  }

 private:
  struct Phase {
    Vector h;
    Vector u;
  };

  Codec& codec_of(std::int64_t round) override {
    return static_cast<double>(round) < exact_rounds_ ? *exact_codec_ : *worker.codec;
  }

  void start(Round& round, std::int64_t number) override {
    worker.address(round.sent, codec_of(number), number);
    worker.encode(round.sent, y * z - phase_of(number).h);
    worker.run();
    round.exchange.start(round.sent, y);
  }

  // Only now does the round move mass, so the average model need not look at those in flight.
  void finish(Round& round) override {
    const auto [h, u] = phase_of(round.exchange.round());
    const double sent = 1 - round.exchange.keep();
    const double gamma = *worker.plan->consensus_stepsize;

    double mixed_y = y - gamma * sent * y;
    pass.decode_add(h, 1, round.sent);
    pass.decode_add(u, -sent, round.sent);
    for (const Arrival& arrival : round.exchange.arrivals()) {
      pass.decode_add(u, arrival.weight, arrival.message);
      mixed_y += gamma * arrival.weight * arrival.header;
    }
    pass.assign(z, y / mixed_y * z + gamma / mixed_y * u);
    y = mixed_y;
  }

  /// From zero copies, an uncompressed round of each phase makes h = x and u = (W - I) x.
  void restart_copies() {
    for (const auto& [h, u] : phases_) {
      pass.assign(h, {});
      pass.assign(u, {});
      worker.run();
    }
    exact_rounds_ = static_cast<double>(phases_.size());
  }

  void bind_phases() {
    phases_.clear();
    for (std::int64_t p = 0; p < period_of(*worker.plan); ++p) {
      phases_.push_back({worker.state.vector(copy_name(p)), worker.state.vector(pull_name(p))});
    }
  }

  [[nodiscard]] Phase phase_of(std::int64_t round) const { return phases_[round % phases_.size()]; }

  double& exact_rounds_ = worker.state.scalar("exact_rounds");
  std::vector<Phase> phases_;
  std::unique_ptr<Codec> exact_codec_ = worker.backend.make_codec(make_compressor("none"));
};

void declare(const Plan& plan, StateList& list) {
  RoundAlgorithm::declare(plan, list);
  list.scalars.insert({"exact_rounds", 0});
  for (std::int64_t p = 0; p < period_of(plan); ++p) {
    list.vectors.push_back(copy_name(p));
    list.vectors.push_back(pull_name(p));
  }
}

void check_period(const Plan& plan, int /*worker*/) {
  const Topology& topology = plan.schedule->topology();
  if (topology.traits().period) return;
  throw InputError(fmt::format(
      "'choco' keeps two model copies for each phase, so it needs a schedule that "
      "repeats, and topology '{}' never does; give it a period, as in random-matching:period=8",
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
