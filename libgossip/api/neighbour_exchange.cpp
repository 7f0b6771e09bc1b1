#include "libgossip/comm/communicator_state.hpp"
#include "libgossip/engine/planner.hpp"

#include <gossip/error.hpp>
#include <gossip/neighbour_exchange.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

#include <limits>

namespace gossip {
namespace {

/// It travels ahead of a message, since some transports must know a length before they receive.
struct MessageHeader {
  std::uint32_t size = 0;
  std::uint32_t format = 0;
};
static_assert(8 * sizeof(MessageHeader) == NeighbourExchange::header_bits);

void require_size_of(const Communicator& world, const Topology& topology) {
  if (topology.workers() == world.size()) return;
  throw InputError(
      fmt::format("topology '{}' is built for {} workers, but there are {}; make a new exchange "
                  "with a topology of that size",
                  topology.name(), topology.workers(), world.size()));
}

void require_sendable(std::span<const Buffer> messages, std::size_t peers) {
  if (messages.size() != 1 && messages.size() != peers) {
    throw InputError(
        fmt::format("there are {} messages for {} peers; pass one for all, or one for each",
                    messages.size(), peers));
  }
  for (const Buffer& message : messages) {
    if (message.device().is_cuda())
      throw InputError("an exchange takes host memory; copy the message from the GPU first");
    if (message.size() > std::numeric_limits<std::uint32_t>::max())
      throw InputError("a message must be shorter than 4 GiB; send it in parts");
  }
}

}  // namespace

struct NeighbourExchange::State {
  Communicator world;
  Schedule schedule;
  Channel channel;
  std::int64_t round = 0;
};

NeighbourExchange::NeighbourExchange(Communicator world, Schedule schedule) {
  const Topology& topology = schedule.topology();
  world.require_agreement({{"topology", topology.name()},
                           {"mixing", schedule.mixing_name()},
                           {"peers", std::to_string(topology.traits().peers)}});
  world.propagate_errors([&] { require_size_of(world, topology); });
  require_matching_edges(world, schedule, world.rank());
  state_ = std::make_shared<State>(State{world, std::move(schedule), open_channel(world)});
}

std::int64_t NeighbourExchange::round() const { return state_->round; }

void NeighbourExchange::set_round(std::int64_t round) {
  state_->world.require_agreement({{"the round", std::to_string(round)}});
  if (round < 0) {
    throw InputError(fmt::format("rounds count from 0, so there is no round {}", round),
                     Error::Scope::all_workers);
  }
  state_->round = round;
}

Neighbourhood NeighbourExchange::neighbours() const {
  require_size_of(state_->world, state_->schedule.topology());
  return state_->schedule.neighbourhood(state_->world.rank(), state_->round);
}

std::uint64_t NeighbourExchange::bits_sent() const { return state_->channel.bits_sent(); }

std::vector<Buffer> NeighbourExchange::exchange(std::span<const Buffer> messages,
                                                std::string_view format) {
  const Neighbourhood peers = neighbours();
  require_sendable(messages, peers.out.size());
  const std::uint32_t own_format = Checksum().add(format).value();
  const Purpose purpose{"exchange round", state_->round++};
  Channel& channel = state_->channel;

  std::vector<Transfer> transfers;
  const auto post_sends = [&] {
    for (std::size_t i = 0; i < peers.out.size(); ++i) {
      const Buffer& message = messages[i % messages.size()];
      const MessageHeader header{static_cast<std::uint32_t>(message.size()), own_format};
      for (const Buffer& part : {Buffer::copy_of(std::as_bytes(std::span(&header, 1))), message})
        transfers.push_back(channel.send(peers.out[i].peer, {part}));
    }
  };
  std::vector<std::pair<Buffer, Transfer>> headers;
  const auto post_header_receives = [&] {
    for (const Share& from : peers.in) {
      const Buffer header = Buffer::on_host(sizeof(MessageHeader));
      headers.emplace_back(header, channel.receive(from.peer, {header}));
    }
  };
  channel.post_both(post_sends, post_header_receives);

  std::vector<Buffer> received;
  std::optional<std::size_t> mismatch;
  for (std::size_t i = 0; i < peers.in.size(); ++i) {
    channel.wait(headers[i].second, purpose);
    const MessageHeader header = headers[i].first.as<MessageHeader>().front();
    if (!mismatch && !format.empty() && header.format != own_format) mismatch = i;
    received.push_back(Buffer::on_host(header.size));
    transfers.push_back(channel.receive(peers.in[i].peer, {received.back()}));
  }
  for (Transfer& transfer : transfers) channel.wait(transfer, purpose);

  if (mismatch) {
    throw InputError(fmt::format(
        "in {}, rank {} expected {}, but rank {} sent {} bytes of another type or shape; all "
        "workers must send the same types and shapes in the same round",
        to_string(purpose), state_->world.rank(), format, peers.in[*mismatch].peer,
        received[*mismatch].size()));
  }
  return received;
}

}  // namespace gossip
