#include <gossip/experimental/push_sum.hpp>

namespace gossip {

PushSum::PushSum(Context& own_context, bool in_place) : Algorithm(own_context) {
  const int slots = plan.options.staleness + (in_place && !context.has_shared_window() ? 1 : 2);
  for (int slot = 0; slot < slots; ++slot) rounds_.push_back({context.make_exchange()});
  const bool extrapolates = plan.options.extrapolate && plan.overlap;
  if (extrapolates) last_step_ = context.vector("last_step", Lifetime::scratch);
}

void PushSum::local_step(double lr) {
  if (last_step_) pass.assign(*last_step_, z);
  Algorithm::local_step(lr);
  if (last_step_) pass.assign(*last_step_, z - *last_step_);
}

void PushSum::communicate(double /*lr*/) {
  const auto staleness = static_cast<std::size_t>(plan.options.staleness);
  while (in_flight_ > staleness ||
         (in_flight_ > 0 && round_of_age(in_flight_).exchange.has_received())) {
    finish_oldest();
  }
  start_next(last_step_ ? *last_step_ : Sum());
  if (plan.overlap) return;
  finish_rounds();
  wait_all();
}

void PushSum::start_next(const Sum& extrapolation) {
  Round& round = round_of_age(0);
  round.exchange.wait_all();  // The slot's previous message may still be on its way out.
  start(round, context.start_round(), extrapolation);
  next_ = (next_ + 1) % rounds_.size();
  ++in_flight_;
}

void PushSum::send(Round& round, std::int64_t number, const Sum& value, double weight) {
  encoder.place(round.sent, number, is_lossless(number));
  encoder.encode(round.sent, number, value, is_lossless(number));
  round.exchange.start(context.neighbours(number), {&round.sent, 1}, weight);
}

void PushSum::finish_oldest() {
  Round& round = round_of_age(in_flight_--);
  finish(round);
  round.exchange.close();
}

void PushSum::finish_rounds() {
  while (in_flight_ > 0) finish_oldest();
  context.run();
}

void PushSum::wait_all() {
  for (Round& round : rounds_) round.exchange.wait_all();
}

void PushSum::recycle_messages() {
  for (Round& round : rounds_) {
    context.recycle(round.sent);
    round.exchange.recycle();
  }
  // Compressed rounds would otherwise keep these large buffers for good.
  if (is_lossless(context.round() - 1)) context.free_recycled();
}

void PushSum::take_over_from(Algorithm& previous) {
  auto& old = static_cast<PushSum&>(previous);
  rounds_.swap(old.rounds_);
  next_ = old.next_;
  in_flight_ = std::exchange(old.in_flight_, 0);
}

void PushSum::persist(Archive& archive, const std::string& prefix) {
  archive.number(prefix + "in_flight", in_flight_);
  std::size_t position = 0;
  for_each_in_flight([&](Round& round) {
    const std::string name = prefix + "in_flight." + std::to_string(position++) + "/";
    std::int64_t number = round.exchange.round();
    archive.number(name + "round", number);
    archive.number(name + "weight_owed", round.weight_owed);
    if (archive.is_loading()) encoder.prepare(round.sent, number, is_lossless(number));
    round.exchange.persist(archive, name, round.sent);
  });
}

}  // namespace gossip
