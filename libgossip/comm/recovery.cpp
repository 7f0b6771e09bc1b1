#include "libgossip/comm/recovery.hpp"

#include "libgossip/comm/communicator_state.hpp"

#include <gossip/error.hpp>

#include <algorithm>

namespace gossip {
namespace {

template <class T>
void add_weakly(std::vector<std::weak_ptr<T>>& list, std::weak_ptr<T> item) {
  std::erase_if(list, [](const std::weak_ptr<T>& old) { return old.expired(); });
  list.push_back(std::move(item));
}

}  // namespace

std::string Recovery::enable() {
  std::string warning = transport_->tolerate_failures();
  is_enabled_ = true;
  return warning;
}

std::shared_ptr<const Group> Recovery::track(Group group) {
  const auto shared = std::make_shared<Group>(std::move(group));
  add_weakly<Group>(groups_, shared);
  return shared;
}

bool Recovery::is_complete(const Group& group) const {
  return group.placement.size + std::ssize(failed_) == transport_->placement().size;
}

void Recovery::on_resume(std::weak_ptr<std::function<void()>> listener) {
  add_weakly(listeners_, std::move(listener));
}

void Recovery::run(const std::function<void()>& work) {
  if (depth_ > 0) return work();
  const Nesting nesting(*this);
  for (;;) {
    std::exception_ptr shared_error;
    try {
      if (transport_->is_suspended) resume();
      work();
    } catch (const WorkerFailure&) {
      regroup();
      continue;
    } catch (const Error& error) {
      // Such an error is a result too: a failure may have kept it from reaching some workers.
      if (error.scope() != Error::Scope::all_workers) throw;
      shared_error = std::current_exception();
    }
    if (!commit()) continue;
    if (shared_error) std::rethrow_exception(shared_error);
    return;
  }
}

bool Recovery::commit() {
  if (!is_enabled_ || transport_->agree(true)) return true;
  shrink();
  return false;
}

// Some workers may be waiting in `commit`, so all vote once before they shrink.
void Recovery::regroup() {
  transport_->revoke();
  transport_->agree(false);
  shrink();
}

void Recovery::shrink() {
  for (;;) {
    const std::vector<int> lost = transport_->shrink();
    ++transport_->generation;
    transport_->is_suspended = false;
    if (lost.empty()) {
      throw PeerError(
          "communication broke down although no worker has failed; check that all ranks make the "
          "same calls, and that none waits for a gather that a failure has interrupted");
    }
    excluded_.insert(excluded_.end(), lost.begin(), lost.end());
    try {
      learn_furthest_step();
      transport_->is_suspended = true;
      return;
    } catch (const WorkerFailure&) {
      transport_->revoke();
      transport_->agree(false);
    }
  }
}

void Recovery::learn_furthest_step() {
  const auto group = std::make_shared<const Group>(survivors_of({transport_->placement()}));
  // A Recovery of its own, which is not enabled, lets a second failure through to `shrink`.
  Communicator survivors(std::make_shared<Communicator::State>(
      Communicator::State{transport_,
                          nullptr,
                          std::make_shared<Recovery>(transport_),
                          group,
                          {transport_, Communicator::State::recovery_channel, group}}));
  const std::vector<std::int64_t> steps = survivors.all_gather(progress_.completed_steps);
  Progress furthest = progress_;
  survivors.broadcast(std::span(&furthest, 1),
                      static_cast<int>(std::ranges::max_element(steps) - steps.begin()));
  furthest_step_ = std::exchange(furthest.completed_steps, progress_.completed_steps);
  progress_ = furthest;
}

void Recovery::resume() {
  if (is_catching_up()) {
    throw PeerError(
        "a collective was called while other workers had taken more steps; all workers must make "
        "the same calls in the same order");
  }
  failed_ = excluded_;
  for (const std::weak_ptr<Group>& tracked : groups_) {
    if (const std::shared_ptr<Group> group = tracked.lock()) *group = survivors_of(*group);
  }
  transport_->is_suspended = false;
  for (const auto& tracked : listeners_) {
    if (const auto listener = tracked.lock()) (*listener)();
  }
}

Group Recovery::survivors_of(const Group& group) const {
  std::vector<int> members;
  for (int rank = 0; rank < group.placement.size; ++rank) {
    const int member = group.transport_rank(rank);
    if (std::ranges::count(excluded_, member) == 0) members.push_back(member);
  }
  return Group::of(std::move(members), *transport_);
}

void Recovery::complete_step(std::optional<Flags> flags) {
  if (flags)
    progress_.latest.at(progress_.results++ % progress_.latest.size()) = {current_step(), *flags};
  ++progress_.completed_steps;
}

std::optional<Recovery::Flags> Recovery::replay_step() {
  const auto* const found =
      std::ranges::find(progress_.latest, ++progress_.completed_steps, &Progress::Result::step);
  return found == progress_.latest.end() ? std::nullopt : std::optional(found->flags);
}

}  // namespace gossip
