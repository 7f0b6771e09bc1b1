#include "libgossip/exchange/ring_all_reduce.hpp"

#include <algorithm>

namespace gossip {
namespace {

constexpr std::size_t min_chunk_bytes = std::size_t{1} << 20;
constexpr std::size_t max_chunks = 16;

Purpose purpose_of(std::int64_t round) { return {"all-reduce round", round}; }

}  // namespace

RingAllReduce::Segment RingAllReduce::segment_of(int worker, int workers, std::size_t elements) {
  const std::size_t index = (worker + 1) % workers;
  const std::size_t first = elements * index / workers;
  return {first, elements * (index + 1) / workers - first};
}

RingAllReduce::RingAllReduce(Backend& backend, Channel& channel, int rank, int workers,
                             const Settings& settings)
    : backend_(backend),
      channel_(channel),
      rounding_(settings.rounding),
      is_temporary_(settings.is_temporary),
      position_(rank / settings.stride % workers),
      workers_(workers),
      next_(rank + ((position_ + 1) % workers - position_) * settings.stride),
      previous_(rank + ((position_ + workers - 1) % workers - position_) * settings.stride),
      flags_{&channel, Buffer::on_host(settings.flag_bytes)},
      fingerprint_{settings.control, Buffer::on_host(Fingerprint::size)} {
  if (workers_ == 1) return;
  const std::size_t elements = settings.elements.value_or(backend.layout().elements());
  chunks_.resize(std::clamp<std::size_t>(elements * sizeof(float) / workers_ / min_chunk_bytes, 1,
                                         max_chunks));
  scratch_bytes_ = ceil_div(elements, workers_ * chunks_.size()) * (rounding_ ? 2 : sizeof(float));
  acquire_scratch();
}

Buffer RingAllReduce::own_segment(const Buffer& values) const {
  const auto [first, size] = segment_of(position_, workers_, values.size() / sizeof(float));
  return values.slice(first * sizeof(float), size * sizeof(float));
}

void RingAllReduce::acquire_scratch() {
  const auto acquire = [this] {
    return is_temporary_ ? backend_.allocate(scratch_bytes_)
                         : backend_.acquire(scratch_bytes_, backend_.device());
  };
  for (Chunk& chunk : chunks_) {
    if (chunk.scratch.data() != nullptr) continue;
    chunk.scratch = acquire();
    if (rounding_) chunk.rounded = acquire();
  }
}

void RingAllReduce::recycle() {
  for (Chunk& chunk : chunks_) {
    backend_.recycle(chunk.scratch);
    backend_.recycle(chunk.rounded);
  }
}

void RingAllReduce::start_hop(const Buffer& values, int hop) {
  acquire_scratch();
  for (std::size_t chunk = 0; chunk < chunks_.size(); ++chunk) start_chunk(values, hop, chunk);
}

void RingAllReduce::finish_hop(const Buffer& values, int hop, std::int64_t round) {
  for (std::size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    finish_chunk(values, hop, chunk, purpose_of(round));
  }
}

void RingAllReduce::run_hops(int first, int end, const Buffer& values, std::int64_t round) {
  const Purpose purpose = purpose_of(round);
  for (int hop = first; hop <= end; ++hop) {
    for (Flags* const flags : {&flags_, &fingerprint_}) {
      if (flags->own.empty()) continue;
      if (hop > first && is_reducing(hop - 1)) finish_flags(*flags, purpose);
      if (hop < end && is_reducing(hop)) start_flags(*flags);
    }
    for (std::size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      if (hop > first) finish_chunk(values, hop - 1, chunk, purpose);
      if (hop < end) start_chunk(values, hop, chunk);
    }
  }
}

Buffer RingAllReduce::chunk_of(const Buffer& values, int hop, std::size_t chunk) const {
  const std::size_t segment = (position_ + 2 * workers_ - hop) % workers_;
  const auto boundary = [&](std::size_t index) {
    return values.size() / sizeof(float) * index / (workers_ * chunks_.size()) * sizeof(float);
  };
  const std::size_t index = segment * chunks_.size() + chunk;
  return values.slice(boundary(index), boundary(index + 1) - boundary(index));
}

void RingAllReduce::start_chunk(const Buffer& values, int hop, std::size_t chunk) {
  Chunk& state = chunks_[chunk];
  Buffer outgoing = chunk_of(values, hop, chunk);
  Buffer incoming = chunk_of(values, hop + 1, chunk);
  if (rounding_) {
    const Buffer halves = state.rounded.slice(0, outgoing.size() / 2);
    backend_.round_to_halves(*rounding_, halves, outgoing);
    // The owner of a sum must keep the same rounded values that the others receive.
    if (hop == workers_ - 1) backend_.widen_halves(*rounding_, outgoing, halves, /*add=*/false);
    outgoing = halves;
    incoming = state.scratch.slice(0, incoming.size() / 2);
  } else if (is_reducing(hop)) {
    incoming = state.scratch.slice(0, incoming.size());
  }
  channel_.post_both([&] { state.send = channel_.send(next_, backend_.outbound(outgoing)); },
                     [&] {
                       state.inbound = backend_.inbound(incoming);
                       state.receive = channel_.receive(previous_, state.inbound);
                     });
}

void RingAllReduce::finish_chunk(const Buffer& values, int hop, std::size_t chunk,
                                 const Purpose& purpose) {
  Chunk& state = chunks_[chunk];
  channel_.wait(state.receive, purpose);
  backend_.finish_inbound(std::exchange(state.inbound, {}));
  const Buffer arrived = chunk_of(values, hop + 1, chunk);
  if (rounding_) {
    backend_.widen_halves(*rounding_, arrived, state.scratch, is_reducing(hop));
  } else if (is_reducing(hop)) {
    backend_.accumulate(arrived, state.scratch);
  }
  channel_.wait(state.send, purpose);
}

void RingAllReduce::start_flags(Flags& flags) const {
  std::ranges::copy(flags.own, flags.outgoing.data());
  flags.send = flags.channel->send(next_, {flags.outgoing});
  flags.receive = flags.channel->receive(previous_, {flags.incoming});
}

void RingAllReduce::finish_flags(Flags& flags, const Purpose& purpose) {
  flags.channel->wait(flags.receive, purpose);
  flags.channel->wait(flags.send, purpose);
  for (std::size_t i = 0; i < flags.own.size(); ++i) flags.own[i] |= flags.incoming.data()[i];
}

}  // namespace gossip
