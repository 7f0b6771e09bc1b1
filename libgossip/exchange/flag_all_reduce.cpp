#include "libgossip/exchange/flag_all_reduce.hpp"

#include <bit>

namespace gossip {
namespace {

constexpr int steps_per_reduction = 8;
constexpr Purpose flag_purpose{"the all-reduce of flags"};

}  // namespace

FlagAllReduce::FlagAllReduce(const Communicator& world, int slack)
    : world_(world), channel_(open_channel(world)) {
  restart(slack);
}

FlagAllReduce::Flags FlagAllReduce::restart(int slack) {
  const Flags undelivered = raised_ | collected_ | (hop_ > 0 ? known_ : 0);
  hops_ = static_cast<int>(std::bit_width(static_cast<unsigned>(world_.size() - 1)));
  steps_per_hop_ = std::max({1, slack, steps_per_reduction / std::max(1, hops_)});
  total_hops_ = hop_ = steps_in_hop_ = 0;
  in_flight_ = false;
  raised_ = known_ = collected_ = 0;
  // An interrupted transfer may still use the old memory.
  outgoing_ = Buffer::on_host(sizeof(Flags));
  incoming_ = Buffer::on_host(sizeof(Flags));
  send_ = {};
  receive_ = {};
  return undelivered;
}

std::optional<FlagAllReduce::Flags> FlagAllReduce::step() {
  if (hops_ == 0) return std::exchange(raised_, 0);
  if (++steps_in_hop_ < steps_per_hop_) return std::nullopt;
  steps_in_hop_ = 0;
  const std::optional<Flags> result = finish_hop();
  collected_ = result.value_or(0);  // A failure in the next line must not lose the result.
  start_hop();
  collected_ = 0;
  return result;
}

std::optional<FlagAllReduce::Flags> FlagAllReduce::poll() {
  if (hops_ == 0) return std::exchange(raised_, 0);
  for (;;) {
    if (!in_flight_) start_hop();
    if (!channel_.poll(receive_, flag_purpose) || !channel_.poll(send_, flag_purpose))
      return std::nullopt;
    if (const std::optional<Flags> result = finish_hop()) return result;
  }
}

FlagAllReduce::Flags FlagAllReduce::wait_all() {
  if (hops_ == 0) return std::exchange(raised_, 0);
  // Any reduction that some worker has begun is finished, and one more collects the newest flags.
  const std::int64_t begun = world_.all_reduce(total_hops_, Reduction::max);
  const std::int64_t end = ((begun + hops_ - 1) / hops_ + 1) * hops_;
  collected_ |= finish_hop().value_or(0);
  while (total_hops_ < end) {
    start_hop();
    collected_ |= finish_hop().value_or(0);
  }
  steps_in_hop_ = 0;
  return std::exchange(collected_, 0);
}

void FlagAllReduce::persist(Archive& archive, Flags mask) {
  archive.number("vote/hop", hop_);
  archive.number("vote/hops_ever", total_hops_);
  archive.number("vote/in_flight", in_flight_);
  archive.number("vote/steps_in_hop", steps_in_hop_);
  Flags raised = raised_ & mask;
  Flags known = known_ & mask;
  archive.number("vote/raised", raised);
  archive.number("vote/known", known);
  if (!archive.is_loading()) return;
  raised_ = raised;
  known_ = known;
}

void FlagAllReduce::start_hop() {
  if (hop_ == 0) known_ = std::exchange(raised_, 0);
  ++hop_;
  ++total_hops_;
  in_flight_ = true;
  post_hop();
}

void FlagAllReduce::post_hop() {
  const int distance = 1 << (hop_ - 1);
  const int size = world_.size();
  outgoing_.as<Flags>()[0] = known_;
  send_ = channel_.send((world_.rank() + distance) % size, {outgoing_});
  receive_ = channel_.receive((world_.rank() - distance + size) % size, {incoming_});
}

std::optional<FlagAllReduce::Flags> FlagAllReduce::finish_hop() {
  if (!std::exchange(in_flight_, false)) return std::nullopt;
  channel_.wait(receive_, flag_purpose);
  channel_.wait(send_, flag_purpose);
  known_ |= incoming_.as<Flags>()[0];
  if (hop_ < hops_) return std::nullopt;
  hop_ = 0;
  return known_;
}

}  // namespace gossip
