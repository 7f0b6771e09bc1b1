#include "libgossip/comm/mpi/transfer_queue.hpp"

#include "core/layout.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace gossip {
namespace {

// This is below the 64 KiB that Open MPI sends eagerly over TCP. A larger message waits for a reply
// that queues behind the bulk data going the other way, which serialises the two directions.
constexpr std::size_t remote_chunk_bytes = std::size_t{60} << 10;
constexpr std::size_t local_chunk_bytes = std::size_t{1} << 20;
// A CUDA-aware MPI pays for a handshake and a device copy with every chunk, and pipelines by
// itself.
constexpr std::size_t large_chunk_bytes = std::size_t{4} << 20;
constexpr std::size_t window = 64;  // `Operation::ended_later` has one bit per chunk in flight.
constexpr std::ptrdiff_t limited_sends = 8;  // They take 0.4 s at 10 Mbit/s.
constexpr std::size_t reserved_operations = 128;

}  // namespace

void check_mpi(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw PeerError(fmt::format(
      "{} failed ({}); check that all ranks are alive and make the same calls", call, text.data()));
}

std::optional<MPI_Status> probe_mpi(MPI_Comm comm, int tag) {
  int found = 0;
  MPI_Status status;
  // MPI_Iprobe may check its queue before it polls the network, so one miss proves nothing.
  for (int attempt = 0; attempt < 2 && found == 0; ++attempt)
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, tag, comm, &found, &status), "MPI_Iprobe");
  return found != 0 ? std::optional(status) : std::nullopt;
}

TransferQueue::TransferQueue(MPI_Comm comm, std::vector<Peer> peers)
    : comm_(comm),
      peers_(std::move(peers)),
      chunks_exchanged_(peers_.size()),
      operations_(reserved_operations) {
  active_.reserve(reserved_operations);
  blocked_routes_.reserve(reserved_operations);
  requests_.reserve(8 * window);
  chunks_.reserve(8 * window);
}

TransferQueue::Handle TransferQueue::post(const Route& route, TransferBuffer buffer) {
  const std::size_t chunk_bytes = buffer.large_chunks           ? large_chunk_bytes
                                  : peers_[route.peer].is_local ? local_chunk_bytes
                                                                : remote_chunk_bytes;
  // The receiver cannot know that a message is short, so the sender pads it with empty chunks.
  const std::size_t room = std::max({buffer.room, buffer.bytes.size(), std::size_t{1}});
  const Handle handle = operations_.add({.route = route,
                                         .buffer = std::move(buffer),
                                         .chunk_bytes = chunk_bytes,
                                         .chunks = ceil_div(room, chunk_bytes)});
  active_.push_back(handle);
  start_chunks();
  return handle;
}

bool TransferQueue::poll() {
  start_chunks();
  if (requests_.empty()) return false;

  ended_.resize(requests_.capacity());
  statuses_.resize(requests_.capacity());
  int count = 0;
  const int code = MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                ended_.data(), statuses_.data());
  if (code == MPI_ERR_IN_STATUS) {
    for (int i = 0; i < count; ++i) {
      const int rank = at(chunks_[ended_[i]].operation).route.peer;
      check_mpi(statuses_[i].MPI_ERROR, fmt::format("a transfer with rank {}", rank).c_str());
    }
  }
  check_mpi(code, "MPI_Testsome");
  if (count <= 0) return false;

  for (int i = 0; i < count; ++i) {
    end_chunk(chunks_[ended_[i]], statuses_[i]);
    MPI_Request& persistent = requests_[ended_[i]];
    if (persistent != MPI_REQUEST_NULL) MPI_Request_free(&persistent);
  }
  retire();
  start_chunks();
  return true;
}

void TransferQueue::release(Handle handle) {
  operations_[handle].released = true;
  if (is_done(handle)) operations_.remove(handle);
}

std::vector<TransferBuffer> TransferQueue::abandon(const std::vector<int>& lost) {
  std::vector<TransferBuffer> in_use;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    int done = 0;
    MPI_Test(&requests_[i], &done, MPI_STATUS_IGNORE);  // Most of them end with an error.
    const Operation& operation = at(chunks_[i].operation);
    if (done == 0 || std::ranges::count(lost, operation.route.peer) > 0)
      in_use.push_back(operation.buffer);
  }
  return in_use;
}

std::optional<TransferQueue::Handle> TransferQueue::oldest(bool gpu_only) const {
  const auto found = std::ranges::find_if(
      active_, [&](Handle handle) { return !gpu_only || at(handle).buffer.ready_event; });
  return found == active_.end() ? std::nullopt : std::optional(*found);
}

void TransferQueue::start_chunks() {
  blocked_routes_.clear();
  for (const Handle handle : active_) {
    const Operation& operation = operations_[handle];
    if (operation.started == operation.chunks) continue;
    // MPI matches in order, so a message waits until the earlier ones on its route have started.
    if (std::find(blocked_routes_.begin(), blocked_routes_.end(), operation.route) !=
        blocked_routes_.end())
      continue;
    while (operation.started < operation.chunks) {
      if (!start_next_chunk(handle)) {
        blocked_routes_.push_back(operation.route);
        break;
      }
    }
  }
}

// MPI's heartbeats share a connection with the chunks, and must not wait behind a whole model on a
// slow link. The limit is per route, or a send whose receive has not been posted could hold up all
// others.
bool TransferQueue::is_at_send_limit(const Route& route) const {
  if (!tolerates_failures_ || route.direction != Direction::send || peers_[route.peer].is_local)
    return false;
  const auto is_on_route = [&](const Chunk& chunk) { return at(chunk.operation).route == route; };
  return std::ranges::count_if(chunks_, is_on_route) >= limited_sends;
}

bool TransferQueue::start_next_chunk(Handle handle) {
  Operation& operation = operations_[handle];
  const TransferBuffer& buffer = operation.buffer;
  const std::size_t first =
      std::min(operation.started * operation.chunk_bytes, buffer.bytes.size());
  const std::size_t end = std::min(first + operation.chunk_bytes, buffer.bytes.size());
  if (operation.started - operation.ended == window || is_at_send_limit(operation.route))
    return false;
  if (buffer.ready_event && !buffer.ready_event->is_ready(end)) return false;

  chunks_.push_back({handle, operation.started++});
  start_request(operation.route, buffer.bytes.data() + first, static_cast<int>(end - first),
                requests_.emplace_back(MPI_REQUEST_NULL));
  if (operation.route.direction == Direction::send) operation.transferred += end - first;
  return true;
}

// After an error Open MPI frees even unfinished requests, and aborts the job when one of those
// ends. It spares persistent requests, so a job that must survive errors uses them.
void TransferQueue::start_request(const Route& route, std::byte* data, int count,
                                  MPI_Request& request) const {
  const int rank = mpi_rank(route.peer);
  if (route.direction == Direction::send) {
    const auto send = tolerates_failures_ ? MPI_Send_init : MPI_Isend;
    check_mpi(send(data, count, MPI_BYTE, rank, route.channel, comm_, &request), "MPI_Isend");
  } else {
    const auto receive = tolerates_failures_ ? MPI_Recv_init : MPI_Irecv;
    check_mpi(receive(data, count, MPI_BYTE, rank, route.channel, comm_, &request), "MPI_Irecv");
  }
  if (tolerates_failures_) check_mpi(MPI_Start(&request), "MPI_Start");
}

void TransferQueue::end_chunk(const Chunk& chunk, const MPI_Status& status) {
  Operation& operation = operations_[chunk.operation];
  ++chunks_exchanged_[operation.route.peer];
  operation.ended_later |= std::uint64_t{1} << (chunk.number - operation.ended);
  for (; (operation.ended_later & 1) != 0; operation.ended_later >>= 1) ++operation.ended;

  if (operation.is_done()) operation.end_time = steady_seconds();
  if (operation.route.direction == Direction::send) return;
  int count = 0;
  check_mpi(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");
  operation.transferred += static_cast<std::size_t>(count);
  if (operation.buffer.ready_event) {
    operation.buffer.ready_event->arrived(
        std::min(operation.ended * operation.chunk_bytes, operation.transferred));
  }
}

void TransferQueue::retire() {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    if (requests_[i] == MPI_REQUEST_NULL) continue;
    requests_[kept] = requests_[i];
    chunks_[kept++] = chunks_[i];
  }
  requests_.resize(kept);
  chunks_.resize(kept);

  std::erase_if(active_, [&](Handle handle) {
    if (!is_done(handle)) return false;
    if (operations_[handle].released) operations_.remove(handle);
    return true;
  });
}

}  // namespace gossip
