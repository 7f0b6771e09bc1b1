// Injects failures into a simulation, and stands in for MPI's fault tolerance.
#include "libgossip/comm/sim/simulation.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip {

void Simulation::begin_step(int rank, std::int64_t step) {
  const auto [first, last] = failing_ranks_.equal_range(step);
  if (first == last) return;
  Lock lock = scheduler_.lock();
  Worker& worker = workers_[rank];
  for (auto failing = first; failing != last; ++failing) {
    if (failing->second == rank) fail_worker(rank, lock);
    // All notice it in this very step, so that the result does not depend on who waits for whom.
    if (worker.tolerates_failures && !workers_[failing->second].is_excluded)
      worker.is_interrupted = true;
  }
  require_connected(rank);
}

void Simulation::begin_call(int rank, Lock& lock) {
  scheduler_.require_alive();
  Worker& worker = workers_[rank];
  if (++worker.calls == worker.failing_call || worker.has_failed) fail_worker(rank, lock);
}

void Simulation::require_connected(int rank) const {
  if (workers_[rank].has_failed) throw PeerError("this simulated worker has failed");
  if (workers_[rank].is_interrupted) throw WorkerFailure();
}

void Simulation::fail_worker(int rank, Lock& lock) {
  Worker& worker = workers_[rank];
  const std::string reason = fmt::format(
      "simulated worker {} has failed; set on_failure (--on-failure) to 'continue' to train "
      "without it",
      rank);
  if (!worker.tolerates_failures) {
    scheduler_.fail(reason);
  } else if (!worker.has_failed) {
    submit_all(rank, lock);
    worker.has_failed = needs_shrink_ = true;
  }
  throw PeerError(reason);
}

void Simulation::revoke(int rank) {
  const Lock lock = scheduler_.lock();
  workers_[rank].is_interrupted = needs_shrink_ = true;
}

bool Simulation::agree(int rank, bool vote) {
  Lock lock = scheduler_.lock();
  workers_[rank].vote = vote;
  meet(rank, Rendezvous::agree, lock);
  return agreed_;
}

std::vector<int> Simulation::shrink(int rank) {
  Lock lock = scheduler_.lock();
  meet(rank, Rendezvous::shrink, lock);
  return last_excluded_;
}

bool Simulation::has_survivors() const {
  return !std::ranges::all_of(workers_, &Worker::has_failed);
}

void Simulation::meet(int rank, Rendezvous rendezvous, Lock& lock) {
  begin_call(rank, lock);
  submit_all(rank, lock);
  Worker& worker = workers_[rank];
  worker.rendezvous = rendezvous;
  while (worker.rendezvous != Rendezvous::none) scheduler_.block(rank, lock);
}

void Simulation::on_all_blocked() {
  const Rendezvous first = std::ranges::find(workers_, false, &Worker::has_failed)->rendezvous;
  const auto has_arrived = [first](const Worker& worker) {
    return worker.has_failed || worker.rendezvous == first;
  };
  if (first != Rendezvous::none && std::ranges::all_of(workers_, has_arrived))
    return complete(first);

  bool has_interrupted = false;
  for (int rank = 0; needs_shrink_ && rank < workers(); ++rank) {
    if (!scheduler_.is_blocked(rank) || workers_[rank].rendezvous != Rendezvous::none) continue;
    workers_[rank].is_interrupted = has_interrupted = true;
    scheduler_.wake(rank);
  }
  if (!has_interrupted) scheduler_.fail(explain_deadlock());
}

void Simulation::complete(Rendezvous rendezvous) {
  const bool shrinks = rendezvous == Rendezvous::shrink;
  double latest = 0;
  agreed_ = true;
  for (const Worker& worker : workers_) {
    if (worker.has_failed) continue;
    latest = std::max(latest, worker.clock);
    agreed_ = agreed_ && worker.vote;
  }
  if (shrinks) {
    operations_.clear();
    unmatched_.clear();
    last_excluded_.clear();
    needs_shrink_ = false;
  }
  for (int rank = 0; rank < workers(); ++rank) {
    Worker& worker = workers_[rank];
    worker.clock = latest + 2 * network_.latency;
    worker.rendezvous = Rendezvous::none;
    if (shrinks) {
      if (worker.has_failed && !std::exchange(worker.is_excluded, true))
        last_excluded_.push_back(rank);
      worker.link_free = 0;
      worker.is_interrupted = false;
    }
    scheduler_.wake(rank);
  }
}

}  // namespace gossip
