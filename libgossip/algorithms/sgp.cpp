// Stochastic gradient push (Assran and others, 2019), and D-PSGD (Lian and others, 2017):
//
//   without overlap:  x -= η d;  start round t;   finish round t
//   with overlap:     x -= η d;  finish round t;  start round t+1
//
// To start is to send the peers their shares of x and y; to finish is to add what arrived.
// A message carries z and y, so one buffer serves all peers, and each applies its own weight.
#include "libgossip/algorithms/round_algorithm.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

class Sgp final : public RoundAlgorithm {
 public:
  explicit Sgp(Worker& own_worker) : RoundAlgorithm(own_worker, own_worker.codec->fixed_size()) {}

  void begin() override {
    if (worker.plan->overlap) start_next();
  }

  double estimate_into(Vector target) override {
    double merged = y;
    Vector value = z;
    for_each_in_flight([&](Round& round) {
      merged = merge_into(target, std::exchange(value, target), merged, round);
    });
    if (value == z) pass.assign(target, z);
    worker.run();
    return merged;
  }

 private:
  void start(Round& round, std::int64_t number) override {
    worker.address(round.sent, *worker.codec, number);
    pass.encode(round.sent, z);
    worker.run();
    round.exchange.start(round.sent, y);
    if (!pays_at_start_) return;

    // x -= (1 - keep) y C(z), which leaves z as it is unless C rounds.
    const double keep = round.exchange.keep();
    y *= keep;
    if (rounds_values_) {
      pass.assign(z, 1 / keep * z);
      pass.decode_add(z, 1 - 1 / keep, round.sent);
      worker.run();
    }
  }

  void finish(Round& round) override { y = merge_into(z, z, y, round); }

  /// With x = mass * value: target = (x + Σ W[j,i] x_i) / (mass + Σ W[j,i] y_i), less what this
  /// worker still owes. Returns that denominator.
  double merge_into(Vector target, Vector value, double mass, Round& round) {
    const std::span<const Arrival> inbox = round.exchange.arrivals();
    const double owed = pays_at_start_ ? 0 : (1 - round.exchange.keep()) * mass;
    double merged = mass - owed;
    for (const Arrival& arrival : inbox) merged += arrival.weight * arrival.header;

    // Rounded first, so that the coefficients sum to 1 and workers that agree stay where they are.
    const auto coefficient = [merged](double part) { return static_cast<float>(part / merged); };
    double own = 1 - static_cast<double>(coefficient(-owed));
    for (const Arrival& arrival : inbox) own -= coefficient(arrival.weight * arrival.header);

    pass.assign(target, own * value);
    if (owed != 0) pass.decode_add(target, coefficient(-owed), round.sent);
    for (const Arrival& arrival : inbox) {
      pass.decode_add(target, coefficient(arrival.weight * arrival.header), arrival.message);
    }
    return merged;
  }

  const bool rounds_values_ = worker.plan->compressor->traits().loss != Compressor::Loss::none;
  // Paying early halves y, which would halve the update that a Mixer's trainer makes to z. And
  // paying for rounded values divides by the kept share, which without overlap may be 0.
  const bool pays_at_start_ =
      worker.plan->overlap ? worker.plan->role == Role::optimizer : !rounds_values_;
};

void check_kept_share(const Plan& plan, int worker) {
  constexpr double least_share = 1e-6;
  if (!plan.overlap || plan.role == Role::mixer) return;
  Neighbourhood near;
  for (std::int64_t round = 0; round < plan.schedule->representative_rounds(); ++round) {
    plan.schedule->neighbourhood(worker, round, near);
    if (near.keep > least_share) continue;
    throw InputError(
        fmt::format("with overlap '{}' needs every worker to keep a share of its value, but with "
                    "'{}' weights worker {} keeps {:.3g} in round {}; turn overlap off, or add "
                    ":lazy to the mixing",
                    plan.algorithm, plan.schedule->mixing_name(), worker, near.keep, round));
  }
}

void check_doubly_stochastic(const Plan& plan, int worker) {
  check_kept_share(plan, worker);
  require_doubly_stochastic(plan, worker);
}

}  // namespace

const Method methods::sgp{.can_overlap = true,
                          .can_be_stale = true,
                          .check = check_kept_share,
                          .declare = Sgp::declare,
                          .make = construct<Sgp>};

const Method methods::dpsgd{.can_overlap = true,
                            .can_be_stale = true,
                            .check = check_doubly_stochastic,
                            .declare = Sgp::declare,
                            .make = construct<Sgp>};

}  // namespace gossip
