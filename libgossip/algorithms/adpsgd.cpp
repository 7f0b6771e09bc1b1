// Asynchronous decentralized SGD (Lian and others, 2018). An odd worker sends a snapshot a of its
// parameters to its next peer, which is even and answers with its own snapshot b. When both are
// there:
//
//   odd worker:  x += (b - a) / 2        even worker:  x += (a - b) / 2
//
// Neither waits, and local steps continue in the meantime. A worker has one exchange at a time,
// because one b that answered several requests would be subtracted several times.

#include "libgossip/algorithms/built_in.hpp"

#include <gossip/error.hpp>
#include <gossip/link_failures.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

class AdPsgd final : public Algorithm {
 public:
  using Algorithm::Algorithm;

  void communicate(double /*lr*/) override {
    if (exchange_.in_flight() && exchange_.is_done()) finish();
    if (!is_active()) return serve();
    if (!exchange_.in_flight()) start(next_peer());
  }

  void finish_rounds() override { drain(/*applies=*/true); }
  void wait_all() override { drain(/*applies=*/true); }
  void shut_down() override { drain(/*applies=*/false); }

  void prepare_replacement() override {}
  void take_over_from(Algorithm& previous) override {
    auto& old = static_cast<AdPsgd&>(previous);
    std::swap(exchange_, old.exchange_);
    snapshot_ = old.snapshot_;
    pair_ = old.pair_;
    exchanges_with_ = old.exchanges_with_;
    turn_ = 0;
  }

 private:
  [[nodiscard]] bool is_active() const { return plan.worker % 2 == 1; }

  /// Returns each peer of a round in turn, and then those of the next round. An exchange goes both
  /// ways, so an edge counts whichever way it points.
  int next_peer() {
    for (;; context.start_round(), turn_ = 0) {
      const Neighbourhood& all = context.neighbours(context.round());
      auto turn = static_cast<std::size_t>(turn_++);
      if (turn < all.out.size()) return all.out[turn].peer;
      for (const Share& in : all.in) {
        const bool is_new = std::ranges::find(all.out, in.peer, &Share::peer) == all.out.end();
        if (is_new && turn-- == all.out.size()) return in.peer;
      }
    }
  }

  void serve() {
    constexpr int max_per_step = 8;
    for (int served = 0; served < max_per_step && !exchange_.in_flight(); ++served) {
      const std::optional<int> peer = context.probe();
      if (!peer) return;
      start(*peer);
      if (exchange_.is_done()) finish();
    }
  }

  void start(int peer, bool with_snapshot = true) {
    const std::int64_t number = exchanges_with_[peer]++;
    if (with_snapshot) {
      encoder_.encode(snapshot_, number, z);
    } else {
      encoder_.prepare(snapshot_, number);
    }
    pair_.in[0].peer = pair_.out[0].peer = peer;
    exchange_.start(pair_, {&snapshot_, 1});
  }

  void finish(bool applies = true) {
    const Message& other = exchange_.wait_all()[0].message;
    exchange_.close();
    if (!applies) return;
    pass.decode_add(z, 0.5, other);
    pass.decode_add(z, -0.5, snapshot_);
  }

  /// Collective. Answers every open request, so that no part of the sum of x is in flight.
  void drain(bool applies) {
    struct Request {
      std::int64_t peer;
      std::int64_t number;
    };
    const int peer = pair_.out[0].peer;
    const std::vector<Request> latest =
        context.workers().all_gather(Request{peer, is_active() ? exchanges_with_[peer] : 0});
    if (exchange_.in_flight()) finish(applies);
    for (int other = 0; other < plan.workers; ++other) {
      const auto [asked, number] = latest[other];
      if (asked != plan.worker || number <= exchanges_with_[other]) continue;
      start(other, applies);
      finish(applies);
    }
  }

  double& turn_ = context.scalar("turn");
  std::vector<std::int64_t> exchanges_with_ = std::vector<std::int64_t>(plan.workers);
  Neighbourhood pair_{0.5, {{0, 0.5}}, {{0, 0.5}}};
  Encoder encoder_{context};
  Exchange exchange_ = context.make_exchange();
  Message snapshot_;
};

SchedulePointer make_bipartite_schedule(const Plan& plan, std::shared_ptr<const Topology> topology,
                                        std::shared_ptr<const Mixing> mixing) {
  if (link_failures_of(*topology)) {
    throw InputError(fmt::format(
        "'adpsgd' has no rounds in which the links of topology '{}' could fail; use 'sgp' with "
        "staleness, or a topology without :drop",
        topology->name()));
  }
  SchedulePointer schedule = any_schedule(plan, std::move(topology), std::move(mixing));
  Neighbourhood neighbours;
  for (int worker = 0; worker < plan.workers; ++worker) {
    for (std::int64_t round = 0; round < schedule->representative_rounds(); ++round) {
      schedule->neighbourhood(worker, round, neighbours);
      for (const Share& share : neighbours.out) {
        if ((worker + share.peer) % 2 == 1) continue;
        throw InputError(fmt::format(
            "'adpsgd' needs every edge to join an odd and an even rank, but topology '{}' joins {} "
            "and {}; use 'bipartite-exponential' or 'ring' with an even number of workers, or "
            "'chain'",
            schedule->topology().name(), worker, share.peer));
      }
    }
  }
  return schedule;
}

}  // namespace

Method methods::adpsgd(Spec& /*spec*/) {
  return {.ignores_weights = true,
          .asynchronous = true,
          .needs_whole_model = true,
          .keeps_history = false,
          .make_schedule = make_bipartite_schedule,
          .make = construct<AdPsgd>()};
}

}  // namespace gossip
