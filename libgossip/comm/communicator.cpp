// Collectives are binomial trees of point-to-point messages. They therefore have the transport's
// timeouts, and they sum in the same order with every MPI library.
#include "libgossip/comm/communicator_state.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <bit>

namespace gossip {
namespace {

constexpr std::size_t piece_bytes = std::size_t{4} << 20;

/// Calls `body(buffer)` on a copy of each piece of `bytes`, and copies the result back. The
/// transport must own what it transfers, because MPI may still access it after a failure.
template <class Body>
void for_each_piece(std::span<std::byte> bytes, const Body& body) {
  do {
    const std::span<std::byte> piece = bytes.first(std::min(piece_bytes, bytes.size()));
    const Buffer buffer = Buffer::copy_of(piece);
    body(buffer);
    std::copy_n(buffer.data(), buffer.size(), piece.begin());
    bytes = bytes.subspan(piece.size());
  } while (!bytes.empty());
}

void require_size(std::size_t sent, std::size_t expected, int peer, const char* activity) {
  if (sent == expected) return;
  throw PeerError(fmt::format("rank {} sent {} bytes in {}, not {}; all must make the same calls",
                              peer, sent, activity, expected));
}

/// A worker's place in the binomial tree under `root`.
class Tree {
 public:
  Tree(Communicator::State& state, int root, const char* activity)
      : channel_(state.collectives), purpose_{activity} {
    const auto [rank, size, local_rank, local_size] = state.group->placement;
    const int position = (rank - root + size) % size;
    const int reach = position == 0 ? size : 1 << std::countr_zero(static_cast<unsigned>(position));
    if (position != 0) parent_ = (rank - reach + size) % size;
    for (int step = 1; step < reach && position + step < size; step *= 2) {
      children_.push_back((rank + step) % size);
    }
  }

  template <class Combine>
  void reduce(const Buffer& total, const Combine& combine) {
    const Buffer part = Buffer::on_host(children_.empty() ? 0 : total.size());
    for (const int child : children_) {
      receive(child, part);
      combine(total.as(), part.data());
    }
    if (parent_ >= 0) send(parent_, total);
  }

  void broadcast(const Buffer& buffer) {
    if (parent_ >= 0) receive(parent_, buffer);
    for (auto child = children_.rbegin(); child != children_.rend(); ++child) send(*child, buffer);
  }

 private:
  void send(int peer, const Buffer& buffer) {
    Transfer transfer = channel_.send(peer, {buffer});
    channel_.wait(transfer, purpose_);
  }

  void receive(int peer, const Buffer& buffer) {
    Transfer transfer = channel_.receive(peer, {buffer});
    require_size(channel_.wait(transfer, purpose_), buffer.size(), peer, purpose_.activity);
  }

  Channel& channel_;
  Purpose purpose_;
  int parent_ = -1;
  std::vector<int> children_;
};

}  // namespace

int Communicator::rank() const { return state_->group->placement.rank; }
int Communicator::size() const { return state_->group->placement.size; }
int Communicator::local_rank() const { return state_->group->placement.local_rank; }
int Communicator::local_size() const { return state_->group->placement.local_size; }
std::string Communicator::host(int rank) const {
  return state_->transport->host(initial_rank(rank));
}
int Communicator::initial_rank(int rank) const { return state_->group->transport_rank(rank); }
std::optional<int> Communicator::current_rank(int initial) const {
  const bool exists = initial >= 0 && initial < state_->transport->placement().size;
  return exists ? state_->group->rank_of(initial) : std::nullopt;
}
std::string Communicator::transport() const { return state_->transport->name(); }
double Communicator::now() const { return state_->transport->now(); }
std::uint64_t Communicator::bits_sent() const { return state_->transport->bits_sent; }

void Communicator::observe(std::function<void(const Activity&)> observer) {
  state_->transport->observer = std::move(observer);
}

void Communicator::spend(double seconds) {
  if (!(seconds >= 0))
    throw InputError(fmt::format("cannot spend {} seconds; give 0 or more", seconds));
  state_->transport->spend(seconds);
}

void Communicator::set_timeout(double seconds) {
  if (!(seconds > 0)) throw InputError(fmt::format("the timeout must be above 0, not {}", seconds));
  state_->transport->set_timeout(seconds);
}

void Communicator::retry_on_failure(const std::function<void()>& work) {
  // The vote that ends a collective needs all workers of the transport.
  if (!state_->recovery->is_complete(*state_->group)) return work();
  state_->recovery->run(work);
}

void Communicator::retry_on_failure(int root, const std::function<void(int)>& work) {
  if (root < 0 || root >= size()) {
    throw InputError(fmt::format("the root must be from 0 to {}, not {}", size() - 1, root));
  }
  const int initial = initial_rank(root);
  retry_on_failure([&] {
    if (const std::optional<int> now = current_rank(initial)) return work(*now);
    throw PeerError(fmt::format("rank {} failed before it had broadcast its values; the remaining "
                                "workers can repeat the call with another root",
                                root),
                    Error::Scope::all_workers);
  });
}

void final_barrier(Communicator& world) {
  Communicator::State& state = world.state();
  state.collectives = {state.transport, Communicator::State::shutdown_channel, state.group};
  world.barrier();
}

void Communicator::barrier() {
  retry_on_failure([this] {
    Tree tree(*state_, 0, "a barrier");
    tree.reduce({}, [](std::span<std::byte> /*total*/, const std::byte* /*other*/) {});
    tree.broadcast({});
  });
}

void Communicator::broadcast_bytes(std::span<std::byte> bytes, int root) {
  retry_on_failure(root, [&](int source) {
    Tree tree(*state_, source, "a broadcast");
    for_each_piece(bytes, [&](const Buffer& piece) { tree.broadcast(piece); });
  });
}

void Communicator::broadcast(std::string& text, int root) {
  retry_on_failure(root, [&](int source) {
    std::uint64_t length = text.size();
    broadcast(std::span(&length, 1), source);
    text.resize(length);
    broadcast(std::span(text), source);
  });
}

void Communicator::all_reduce_bytes(std::span<std::byte> bytes, const Combine& combine) {
  // An attempt that fails leaves partial sums behind.
  const Buffer input = state_->recovery->retries_here() ? Buffer::copy_of(bytes) : Buffer();
  retry_on_failure([&] {
    std::copy_n(input.data(), input.size(), bytes.begin());
    Tree tree(*state_, 0, "an all-reduce");
    for_each_piece(bytes, [&](const Buffer& piece) {
      tree.reduce(piece, combine);
      tree.broadcast(piece);
    });
  });
}

std::function<std::span<const std::byte>()> Communicator::start_gather_bytes(
    std::span<const std::byte> bytes) {
  const auto transfers = std::make_shared<std::vector<Transfer>>();
  Buffer all;
  if (rank() == 0) {
    all = Buffer::on_host(bytes.size() * size());
    std::copy(bytes.begin(), bytes.end(), all.data());
    for (int peer = 1; peer < size(); ++peer) {
      transfers->push_back(
          state_->collectives.receive(peer, {all.slice(peer * bytes.size(), bytes.size())}));
    }
  } else {
    transfers->push_back(state_->collectives.send(0, {Buffer::copy_of(bytes)}));
  }
  return [state = state_, transfers, all, each = bytes.size()] {
    int peer = 0;
    for (Transfer& transfer : std::exchange(*transfers, {})) {
      require_size(state->collectives.wait(transfer, {"a gather"}), each, ++peer, "a gather");
    }
    return all.as<const std::byte>();
  };
}

}  // namespace gossip
