// Stochastic gradient push (Assran and others, 2019), and D-PSGD (Lian and others, 2017):
//
//   without overlap:  x -= η d;  start round t;   finish round t
//   with overlap:     x -= η d;  finish round t;  start round t+1
//
// To start is to send the peers their shares of x and y. To finish is to subtract those shares and
// to add what arrived. Until then the worker keeps its full weight y, so whatever moves z while a
// round is in flight (a local step, or the trainer's own edit) counts in full.
//
// A message carries z and y, so one buffer serves all peers, and each applies its own weight.
#include "libgossip/algorithms/round_algorithm.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

class Sgp final : public RoundAlgorithm {
 public:
  explicit Sgp(Worker& own_worker) : RoundAlgorithm(own_worker, own_worker.codec->fixed_size()) {}

  void begin(bool /*workers_agree*/) override {
    if (worker.plan->overlap) start_next();
  }

  /// An Optimizer stored x and y with the shares in flight subtracted. This adds the last back.
  void migrate_from_format_1() override {
    Round* const round = newest_in_flight();
    if (round == nullptr || worker.plan->role == Role::mixer) return;
    const double keep = round->exchange.keep();
    y /= keep;
    round->weight_owed = (1 - keep) * y;
    worker.encode(round->sent, z);
    worker.run();
    if (is_lossless_) return;
    pass.assign(z, keep * z);
    pass.decode_add(z, 1 - keep, round->sent);
    worker.run();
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
  void start(Round& round, std::int64_t number, const Sum& ahead) override {
    const auto [value, weight] = not_yet_sent();
    worker.address(round.sent, *worker.codec, number);
    worker.encode(round.sent, value + ahead);
    worker.run();
    round.exchange.start(round.sent, weight);

    const double keep = round.exchange.keep();
    if (worker.plan->overlap || !is_lossless_) {
      round.weight_owed = (1 - keep) * weight;
    } else {
      y *= keep;  // The message equals z until the round finishes, so it need not be read again.
    }
  }

  /// Returns z and y without the shares that stale rounds still owe, which must not be sent twice.
  std::pair<Vector, double> not_yet_sent() {
    if (newest_in_flight() == nullptr) return {z, y};
    double weight = y;
    for_each_in_flight([&](const Round& round) { weight -= round.weight_owed; });
    pass.assign(unsent_, y / weight * z);
    for_each_in_flight([&](const Round& round) {
      pass.decode_add(unsent_, -round.weight_owed / weight, round.sent);
    });
    return {unsent_, weight};
  }

  void finish(Round& round) override { y = merge_into(z, z, y, round); }

  /// With x = mass * value: target = (x + Σ W[j,i] x_i) / (mass + Σ W[j,i] y_i), less what this
  /// worker still owes. Returns that denominator.
  double merge_into(Vector target, Vector value, double mass, Round& round) {
    const std::span<const Arrival> inbox = round.exchange.arrivals();
    const double owed = round.weight_owed;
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

  const bool is_lossless_ = worker.plan->compressor->traits().loss == Compressor::Loss::none;
  const Vector unsent_ = worker.plan->options.staleness > 0 ? worker.state.vector("unsent")
                                                            : Vector();
};

void declare(const Plan& plan, StateList& list) {
  RoundAlgorithm::declare(plan, list);
  if (plan.options.staleness > 0) list.scratch.emplace_back("unsent");
}

void check_kept_share(const Plan& plan, int worker) {
  constexpr double least_share = 1e-6;
  if (plan.options.staleness == 0) return;
  Neighbourhood near;
  for (std::int64_t round = 0; round < plan.schedule->representative_rounds(); ++round) {
    plan.schedule->neighbourhood(worker, round, near);
    if (near.keep > least_share) continue;
    throw InputError(
        fmt::format("with staleness '{}' needs every worker to keep a share of its value, but with "
                    "'{}' weights worker {} keeps {:.3g} in round {}; drop the staleness, or add "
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
                          .takes_int8 = true,
                          .check = check_kept_share,
                          .declare = declare,
                          .make = construct<Sgp>};

const Method methods::dpsgd{.can_overlap = true,
                            .can_be_stale = true,
                            .takes_int8 = true,
                            .check = check_doubly_stochastic,
                            .declare = declare,
                            .make = construct<Sgp>};

}  // namespace gossip
