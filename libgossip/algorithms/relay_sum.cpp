// RelaySum (Vogels and others, 2021), on a tree. With h = x - η d - x₀, a worker sends each
// neighbour h plus what its other neighbours sent in the last round, and then
//
//   x = x₀ + (h + all that arrives) / n
//
// Values are measured from the common start x₀. A worker whose values have not arrived yet then
// adds 0, so no counts need be sent.

#include "libgossip/algorithms/built_in.hpp"

#include <gossip/analysis.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

class RelaySum final : public Algorithm {
 public:
  explicit RelaySum(Context& own_context) : Algorithm(own_context) {
    for (std::size_t i = 0; i < neighbours_.in.size(); ++i) {
      relayed_.push_back(context.vector("relayed." + std::to_string(i)));
    }
  }

  void restart() override {
    pass.assign(start_, z);
    for (const Vector r : relayed_) pass.assign(r, {});
  }

  void communicate(double /*lr*/) override {
    if (relayed_.empty()) return;

    const std::int64_t round = context.start_round();
    pass.assign(z, z - start_);
    pass.assign(total_, z);
    for (const Vector r : relayed_) pass.assign(total_, total_ + r);
    for (std::size_t i = 0; i < relayed_.size(); ++i) {
      encoder_.encode(outgoing_[i], round, total_ - relayed_[i]);
    }
    exchange_.start(neighbours_, outgoing_);

    const std::span<const PeerMessage> received = exchange_.wait_all();
    exchange_.close();
    for (std::size_t i = 0; i < relayed_.size(); ++i) {
      pass.assign(relayed_[i], {});
      pass.decode_add(relayed_[i], 1, received[i].message);
      pass.assign(z, z + relayed_[i]);
    }
    pass.assign(z, start_ + 1.0 / plan.workers * z);
  }

  // The common start cannot be found again, so it is kept.
  void take_over_from(Algorithm& /*previous*/) override {}

 private:
  const Neighbourhood neighbours_ = context.neighbours(0);
  Vector start_ = context.vector("start");
  Vector total_ = context.vector("total", Lifetime::scratch);
  std::vector<Vector> relayed_;
  std::vector<Message> outgoing_ = std::vector<Message>(neighbours_.out.size());
  Encoder encoder_{context};
  Exchange exchange_ = context.make_exchange();
};

SchedulePointer make_tree_schedule(const Plan& plan, std::shared_ptr<const Topology> topology,
                                   std::shared_ptr<const Mixing> mixing) {
  SchedulePointer schedule = any_schedule(plan, std::move(topology), std::move(mixing));
  const Survey shape = survey(*schedule);
  const bool is_tree = schedule->topology().traits().period == 1 && !shape.directed &&
                       std::lround(shape.mean_out_degree * plan.workers) == 2L * (plan.workers - 1);
  if (is_tree) return schedule;
  throw InputError(fmt::format(
      "'relay-sum' needs a tree, and topology '{}' is not one; use 'tree', 'chain' or 'star'",
      schedule->topology().name()));
}

void check_relay_sum(const Plan& plan, int /*worker*/) {
  if (!plan.options.broadcast_parameters) {
    throw InputError(
        "'relay-sum' needs a common start, and does not keep the average of values that start "
        "apart; use 'sgp' for that");
  }
  if (plan.compressor->traits().loss != Compressor::Loss::none) {
    throw InputError(fmt::format(
        "'relay-sum' relays whole sums, so small steps would be lost to the rounding of '{}'; "
        "use compressor 'none'",
        plan.compressor->name()));
  }
}

}  // namespace

Method methods::relay_sum(Spec& /*spec*/) {
  return {.ignores_weights = true,
          .encodes_per_peer = true,
          .make_schedule = make_tree_schedule,
          .check = check_relay_sum,
          .make = construct<RelaySum>()};
}

}  // namespace gossip
