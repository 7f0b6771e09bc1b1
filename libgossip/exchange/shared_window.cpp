#include "libgossip/exchange/shared_window.hpp"

#include "core/layout.hpp"
#include "core/shared_memory.hpp"

namespace gossip {
namespace {

constexpr std::size_t page = 4096;

/// A segment has a page for the number of published messages, and then the two slots.
std::size_t offset_of_slot(std::size_t slot, std::size_t message_bytes) {
  return (1 + slot * ceil_div(message_bytes, page)) * page;
}

}  // namespace

std::shared_ptr<SharedWindow> SharedWindow::create(Communicator workers, std::size_t message_bytes,
                                                   bool wanted) {
  const auto holds_for_all = [&](bool own) { return workers.all_reduce(own ? 0 : 1) == 0; };
  if (!holds_for_all(wanted)) return nullptr;
  const std::size_t size = offset_of_slot(2, message_bytes);
  const SharedMemory own(size);
  std::vector<Buffer> segments;
  for (const SharedMemory::Address& address : workers.all_gather(own.address())) {
    const bool is_own = std::ssize(segments) == workers.rank();
    segments.push_back(is_own ? own.bytes() : SharedMemory::map(address, size));
  }
  // This also keeps `own` open until the others have mapped it.
  if (!holds_for_all(std::ranges::all_of(segments, &Buffer::data))) return nullptr;
  return std::make_shared<SharedWindow>(std::move(segments), workers.rank(), message_bytes);
}

SharedWindow::SharedWindow(std::vector<Buffer> segments, int rank, std::size_t message_bytes)
    : segments_(std::move(segments)), rank_(rank), message_bytes_(message_bytes) {}

Buffer SharedWindow::acquire(Channel& channel, const Purpose& purpose) {
  for (const Share& reader : readers_[published_ % 2]) {
    const auto has_finished = [this, &reader] { return published_by(reader.peer) >= published_; };
    if (!has_finished()) channel.wait_until(has_finished, reader.peer, purpose);
  }
  return slot_of(rank_, published_);
}

void SharedWindow::publish(std::span<const Share> readers) {
  readers_[published_ % 2].assign(readers.begin(), readers.end());
  published_by(rank_) = ++published_;
}

Buffer SharedWindow::slot_of(int worker, std::uint64_t message) const {
  return segments_[worker].slice(offset_of_slot(message % 2, message_bytes_), message_bytes_);
}

std::atomic_ref<std::uint64_t> SharedWindow::published_by(int worker) const {
  return std::atomic_ref(segments_[worker].as<std::uint64_t>().front());
}

}  // namespace gossip
