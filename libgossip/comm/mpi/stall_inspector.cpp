#include "libgossip/comm/mpi/stall_inspector.hpp"

#include "libgossip/comm/mpi/transfer_queue.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

namespace gossip {
namespace {

constexpr int query_tag = channel_limit;
constexpr int reply_tag = channel_limit + 1;
constexpr double poll_interval = 0.02;

}  // namespace

StallInspector::StallInspector(MPI_Comm comm, int rank, int size)
    : comm_(comm), rank_(rank), sent_(size), answers_(size) {}

void StallInspector::serve() {
  const double now = steady_seconds();
  if (now < next_poll_) return;
  next_poll_ = now + poll_interval;
  receive_all();
}

StallInspector::Cause StallInspector::find_cause(double seconds, const KeepWaiting& keep_waiting) {
  using enum Cause::Kind;
  std::vector<int> chain{rank_};
  for (int rank = state.awaited; std::ranges::count(chain, rank) == 0;) {
    if (ask({&rank, 1}, seconds, keep_waiting)) return {silent, rank};
    const State answer = *answers_[rank];
    if (answer.is_shutting_down != 0 && state.is_shutting_down == 0) return {finished, rank};
    if (answer.awaited < 0) {
      if (state.is_shutting_down != 0) return {running, rank};
      // An asynchronous worker never blocks, so it can stall without naming an awaited rank.
      std::vector<int> all(answers_.size());
      std::iota(all.begin(), all.end(), 0);
      const std::optional<int> absent = ask(all, seconds, keep_waiting);
      return absent ? Cause{silent, *absent} : Cause{running, rank};
    }
    chain.push_back(std::exchange(rank, answer.awaited));
  }
  return {deadlocked, chain.back()};
}

std::optional<int> StallInspector::ask(std::span<const int> ranks, double seconds,
                                       const KeepWaiting& keep_waiting) {
  receive_all();  // A late answer to an earlier question says nothing about the present.
  for (const int rank : ranks) {
    answers_[rank].reset();
    send(rank, query_tag, nullptr, 0);
  }
  for (const double deadline = steady_seconds() + seconds;;) {
    receive_all();
    const auto absent = std::ranges::find_if(ranks, [&](int rank) { return !answers_[rank]; });
    if (absent == ranks.end()) return std::nullopt;
    if (steady_seconds() > deadline || !keep_waiting()) return *absent;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void StallInspector::receive_all() {
  const auto next = [this] {
    const std::optional<MPI_Status> query = probe_mpi(comm_, query_tag);
    return query ? query : probe_mpi(comm_, reply_tag);
  };
  while (const std::optional<MPI_Status> status = next()) {
    // A message this small has arrived in full when a probe finds it, so this does not block.
    const int sender = status->MPI_SOURCE;
    State received;
    check_mpi(MPI_Recv(&received, sizeof received, MPI_BYTE, sender, status->MPI_TAG, comm_,
                       MPI_STATUS_IGNORE),
              "MPI_Recv");
    if (status->MPI_TAG == reply_tag) {
      answers_[sender] = received;
    } else {
      sent_[sender] = state;
      send(sender, reply_tag, &sent_[sender], sizeof state);
    }
  }
}

void StallInspector::send(int rank, int tag, const void* data, int bytes) {
  // A send to a dead rank may fail. That rank then does not reply, and is reported as silent.
  MPI_Request request = MPI_REQUEST_NULL;
  if (MPI_Isend(data, bytes, MPI_BYTE, rank, tag, comm_, &request) == MPI_SUCCESS)
    MPI_Request_free(&request);
}

}  // namespace gossip
