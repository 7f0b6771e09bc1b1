#include "libgossip/comm/transport.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace gossip {

std::string to_string(const Purpose& purpose) {
  if (purpose.round < 0) return purpose.activity;
  return fmt::format("{} {}", purpose.activity, purpose.round);
}

void ManagedTransport::wait_until(const std::function<bool()>& /*condition*/, int /*peer*/,
                                  const Purpose& /*purpose*/) {
  throw Error(fmt::format("{} does not allow shared memory", name()));
}

double ManagedTransport::now() const { return steady_seconds(); }

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void ManagedTransport::spend(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

ManagedTransport::Handle Transfer::handle() const {
  if (was_dropped()) throw WorkerFailure();
  return handle_;
}

Group Group::of(std::vector<int> members, const ManagedTransport& transport) {
  const int own = transport.placement().rank;
  Placement placement{0, 0, 0, 0};
  for (const int member : members) {
    if (member == own) {
      placement.rank = placement.size;
      placement.local_rank = placement.local_size;
    }
    ++placement.size;
    if (transport.is_on_this_host(member)) ++placement.local_size;
  }
  return {placement, std::move(members)};
}

std::optional<int> Group::rank_of(int transport_rank) const {
  if (members.empty()) return transport_rank;
  const auto found = std::ranges::find(members, transport_rank);
  if (found == members.end()) return std::nullopt;
  return static_cast<int>(found - members.begin());
}

Transfer Channel::send(int peer, TransferBuffer buffer) {
  const std::uint64_t bits = 8 * (buffer.bytes.size() + buffer.announced_bytes);
  Transfer transfer = post(Direction::send, peer, std::move(buffer));
  bits_sent_ += bits;
  transport_->bits_sent += bits;
  return transfer;
}

Transfer Channel::receive(int peer, TransferBuffer buffer) {
  return post(Direction::receive, peer, std::move(buffer));
}

Transfer Channel::post(Direction direction, int peer, TransferBuffer buffer) {
  if (transport_->is_suspended) throw WorkerFailure();
  const Route route{direction, group_->transport_rank(peer), id_};
  buffer.large_chunks = large_chunks_;
  const double start = transport_->observer ? transport_->now() : 0;
  const std::size_t announced_bytes = buffer.announced_bytes;
  Transfer transfer(transport_, transport_->post(route, std::move(buffer)));
  if (transport_->observer)
    transfer.activity_ = {direction == Direction::send ? "send" : "receive", start, start,
                          route.peer, announced_bytes};
  return transfer;
}

std::optional<int> Channel::probe() {
  const std::optional<int> sender = transport_->probe(id_);
  return sender ? group_->rank_of(*sender) : std::nullopt;
}

bool Channel::poll(Transfer& transfer, Purpose purpose) {
  if (transfer.is_done()) return true;
  const double now = transport_->now();
  if (!transfer.polled_since_) transfer.polled_since_ = now;
  purpose.silent_seconds = now - *transfer.polled_since_;
  if (purpose.silent_seconds <= transport_->timeout()) return false;
  transport_->wait(transfer.handle(), purpose);
  return true;
}

void Channel::wait_until(const std::function<bool()>& condition, int peer, const Purpose& purpose) {
  const int rank = group_->transport_rank(peer);
  const double start = transport_->now();
  transport_->wait_until(condition, rank, purpose);
  const double end = transport_->now();
  seconds_waited_ += end - start;
  if (transport_->observer) transport_->observer({"wait", start, end, rank});
}

std::size_t Channel::wait(Transfer& transfer, const Purpose& purpose) {
  const Transfer ending = std::move(transfer);
  if (!ending.transport_) return 0;
  const double start = transport_->now();
  const std::size_t bytes = transport_->wait(ending.handle(), purpose);
  const double end = transport_->now();
  seconds_waited_ += end - start;
  if (const Activity& posted = ending.activity_; transport_->observer && posted.peer >= 0) {
    transport_->observer({"wait", start, end, posted.peer});
    Activity finished{purpose.round < 0 ? "collective" : posted.name, posted.start,
                      std::max(posted.start, transport_->end_time(ending.handle_)), posted.peer,
                      bytes};
    transport_->observer(finished);
    // A message in shared memory appears as a transfer of its own, as it does when it is copied.
    finished.bytes = posted.bytes;
    if (finished.bytes > 0) transport_->observer(finished);
  }
  return bytes;
}

}  // namespace gossip
