#include "libgossip/comm/optional_barrier.hpp"

#include <gossip/error.hpp>

#include <limits>

namespace gossip {

OptionalBarrier::OptionalBarrier(const Communicator& world, int lag)
    : world_(world), channel_(open_channel(world)), lag_(lag) {
  for (Token token = 0; token < 2 * leaving_flag; ++token) {
    tokens_.emplace_back(Buffer::on_host(sizeof(Token))).as<Token>()[0] = token;
  }
  reset();
  world_.state().recovery->on_resume(on_resume_);
}

void OptionalBarrier::reset() {
  const int size = world_.size();
  hops_.clear();
  for (int distance = 1; distance < size; distance *= 2) {
    hops_.push_back({(world_.rank() + distance) % size, (world_.rank() - distance + size) % size});
  }
  incoming_ = Buffer::on_host(sizeof(Token));  // An interrupted receive may still use the old one.
  calls_ = 0;
  required_ = false;
  if (has_left_) leave();
}

OptionalBarrier::~OptionalBarrier() {
  if (std::uncaught_exceptions() > 0) return;
  try {
    // MPI must not be finalized with unmatched messages. The transport completes these receives.
    for (Hop& hop : hops_) {
      for (; !hop.has_left && hop.received < calls_; ++hop.received) {
        const Transfer unread = channel_.receive(hop.from, {Buffer::on_host(sizeof(Token))});
      }
    }
  } catch (const std::exception&) {
    return;  // The transport has failed, so there is nothing to clean up.
  }
}

std::optional<bool> OptionalBarrier::arrive(bool requested, bool required) {
  required_ = required_ || required;
  try {
    if (!exchange_tokens(requested)) return false;
  } catch (const WorkerFailure&) {
    return std::nullopt;
  }
  // A collective comes next, so no worker may continue unless all do.
  const Communicator::State& state = world_.state();
  if (state.recovery->is_complete(*state.group) && !state.recovery->commit()) return std::nullopt;
  return true;
}

bool OptionalBarrier::exchange_tokens(bool requested) {
  ++calls_;
  if (!requested && !required_) {
    for (const Hop& hop : hops_) send(hop, absent_flag);
    for (Hop& hop : hops_) receive(hop, calls_ - lag_);
    return false;
  }

  bool all_present = true;
  for (Hop& hop : hops_) {
    send(hop, (all_present ? 0 : absent_flag) | (required_ ? required_flag : 0));
    if ((receive(hop, calls_) & absent_flag) != 0) all_present = false;
  }
  if (all_present) required_ = false;
  return all_present;
}

void OptionalBarrier::leave() {
  has_left_ = true;
  try {
    for (const Hop& hop : hops_) send(hop, absent_flag | leaving_flag);
  } catch (const WorkerFailure&) {
    return;  // `reset` sends the tokens again.
  }
}

void OptionalBarrier::reopen() {
  world_.retry_on_failure([this] {
    for (Hop& hop : hops_) receive(hop, std::numeric_limits<std::int64_t>::max());
  });
  has_left_ = false;
  reset();
}

void OptionalBarrier::send(const Hop& hop, Token token) {
  const Transfer unawaited = channel_.send(hop.to, {tokens_[token]});
}

OptionalBarrier::Token OptionalBarrier::receive(Hop& hop, std::int64_t count) {
  Token token = absent_flag;
  for (; !hop.has_left && hop.received < count; ++hop.received) {
    Transfer transfer = channel_.receive(hop.from, {incoming_});
    channel_.wait(transfer, {"the check for loaded weights"});
    token = incoming_.as<Token>()[0];
    required_ = required_ || (token & required_flag) != 0;
    hop.has_left = (token & leaving_flag) != 0;
  }
  return token;
}

}  // namespace gossip
