#include "libgossip/backend/backend.hpp"
#include "libgossip/comm/transport.hpp"
#include "libgossip/exchange/shared_window.hpp"

#include <gossip/experimental/exchange.hpp>

#include <algorithm>

namespace gossip {

struct Exchange::Incoming {
  Buffer header = Buffer::on_host(sizeof(double));
  TransferBuffer payload;
  Transfer header_transfer;
  Transfer payload_transfer;
};

Exchange::Exchange(Backend& backend, Channel& channel) : backend_(&backend), channel_(&channel) {}
Exchange::Exchange(Exchange&&) noexcept = default;
Exchange& Exchange::operator=(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

Purpose Exchange::purpose() const { return {"gossip round", round_}; }

void Exchange::open(const Message& sent) {
  round_ = sent.origin.round;
  in_flight_ = true;
  incoming_.resize(std::max(incoming_.size(), neighbours_.in.size()));
  received_.resize(incoming_.size());
  for (std::size_t i = 0; i < neighbours_.in.size(); ++i) {
    const auto [peer, weight] = neighbours_.in[i];
    received_[i].peer = peer;
    received_[i].weight = weight;
    Message& message = received_[i].message;
    const MessageOrigin origin{sent.origin.seed, peer, round_, sent.origin.tensor};
    if (sent.window != nullptr) {
      message = {sent.codec, sent.window->message_of(peer), sent.size, origin, {}, sent.window};
    } else {
      backend_->prepare_message(message, *sent.codec, origin);
    }
  }
}

void Exchange::start(const Neighbourhood& neighbours, std::span<const Message> messages,
                     std::optional<double> header) {
  neighbours_ = neighbours;
  header_.as<double>()[0] = header.value_or(0);
  has_waited_ = false;
  const Message& sent = messages.front();
  if (sent.window != nullptr) sent.window->publish(neighbours_.out);
  open(sent);
  if (sent.window != nullptr) return post_announcements(sent.size);
  channel_->post_both([&] { post_sends(messages, header.has_value()); },
                      [&] { post_receives(header.has_value()); });
}

void Exchange::post_announcements(std::size_t bytes) {
  for (const Share& out : neighbours_.out) {
    sends_.push_back(channel_->send(out.peer, {.bytes = header_, .announced_bytes = bytes}));
  }
  for (std::size_t i = 0; i < neighbours_.in.size(); ++i) {
    incoming_[i].header_transfer = channel_->receive(
        neighbours_.in[i].peer, {.bytes = incoming_[i].header, .announced_bytes = bytes});
  }
}

void Exchange::post_sends(std::span<const Message> messages, bool with_header) {
  TransferBuffer payload;
  for (std::size_t i = 0; i < neighbours_.out.size(); ++i) {
    if (i < messages.size()) {
      payload = backend_->outbound(messages[i].bytes.slice(0, messages[i].size));
      payload.room = messages[i].bytes.size();
    }
    if (with_header) sends_.push_back(channel_->send(neighbours_.out[i].peer, {header_}));
    sends_.push_back(channel_->send(neighbours_.out[i].peer, payload));
  }
}

void Exchange::post_receives(bool with_header) {
  for (std::size_t i = 0; i < neighbours_.in.size(); ++i) {
    const int peer = neighbours_.in[i].peer;
    Incoming& in = incoming_[i];
    in.payload = backend_->inbound(received_[i].message.bytes);
    if (with_header) in.header_transfer = channel_->receive(peer, {in.header});
    in.payload_transfer = channel_->receive(peer, in.payload);
  }
}

bool Exchange::has_received() {
  return std::ranges::all_of(incoming_, [&](Incoming& in) {
    return channel_->poll(in.payload_transfer, purpose()) &&
           channel_->poll(in.header_transfer, purpose());
  });
}

bool Exchange::is_done() {
  return has_received() && std::ranges::all_of(sends_, [&](Transfer& send) {
           return channel_->poll(send, purpose());
         });
}

std::span<const PeerMessage> Exchange::receive() {
  for (std::size_t i = 0; !has_waited_ && i < neighbours_.in.size(); ++i) {
    Incoming& in = incoming_[i];
    channel_->wait(in.header_transfer, purpose());
    received_[i].header = in.header.as<double>()[0];
    if (received_[i].message.window != nullptr) continue;
    received_[i].message.size = channel_->wait(in.payload_transfer, purpose());
    backend_->finish_inbound(std::exchange(in.payload, {}));
  }
  has_waited_ = true;
  return {received_.data(), in_flight_ ? neighbours_.in.size() : 0};
}

std::span<const PeerMessage> Exchange::wait_all() {
  const std::span<const PeerMessage> messages = receive();
  for (Transfer& send : sends_) channel_->wait(send, purpose());
  sends_.clear();
  return messages;
}

void Exchange::recycle() {
  for (PeerMessage& peer : received_) backend_->recycle(peer.message);
}

// The peers and weights are stored too, since the round may have started on an earlier schedule.
void Exchange::persist(Archive& archive, const std::string& prefix, Message& sent) {
  const auto peer_prefix = [&](std::size_t i) {
    return prefix + "from." + std::to_string(i) + "/";
  };
  std::size_t peers = neighbours_.in.size();
  archive.number(prefix + "keep", neighbours_.keep);
  archive.number(prefix + "peers", peers);
  neighbours_.in.resize(peers);
  for (std::size_t i = 0; i < peers; ++i) {
    archive.number(peer_prefix(i) + "peer", neighbours_.in[i].peer);
    archive.number(peer_prefix(i) + "weight", neighbours_.in[i].weight);
  }
  if (archive.is_loading()) open(sent);

  const auto persist_message = [&](const std::string& name, Message& message) {
    archive.number(name + "size", message.size);
    archive.bytes(name + "bytes",
                  message.bytes.slice(0, std::min(message.size, message.bytes.size())));
  };
  persist_message(prefix + "sent/", sent);
  for (std::size_t i = 0; i < peers; ++i) {
    archive.number(peer_prefix(i) + "header", received_[i].header);
    persist_message(peer_prefix(i), received_[i].message);
  }
}

}  // namespace gossip
