#include "libgossip/kernels/cuda/courier.hpp"

#include "core/layout.hpp"

#include <algorithm>

namespace gossip::cuda {
namespace {

// Large enough for a copy to reach the bus's speed.
constexpr std::size_t chunk_bytes = std::size_t{1} << 20;

}  // namespace

/// Lets a CUDA-aware MPI touch device memory once the work queued so far is done with it.
class Courier::Fence final : public Gate {
 public:
  Fence(Streams streams, std::size_t /*capacity*/) : streams_(std::move(streams)) {}

  static bool fits(std::size_t /*size*/) { return true; }

  Buffer load(const Buffer& bytes) {
    queued_.record(streams_.compute);
    return bytes;
  }

  bool is_open(std::size_t /*bytes*/) override {
    select(streams_.device);  // on the progress thread too, whose MPI calls need it
    return queued_.has_fired();
  }

 private:
  Streams streams_;
  Event queued_;
};

class Courier::Outbox final : public Gate {
 public:
  Outbox(Streams streams, std::size_t capacity)
      : streams_(std::move(streams)),
        pinned_(allocate_pinned(capacity)),
        copied_(ceil_div(capacity, chunk_bytes)) {}

  [[nodiscard]] bool fits(std::size_t size) const { return size <= pinned_.size(); }

  Buffer load(const Buffer& bytes) {
    Stream copy = streams_.copy.get();
    written_.record(streams_.compute);
    written_.hold(copy);
    for (std::size_t first = 0; first < bytes.size(); first += chunk_bytes) {
      copy_async(pinned_.data() + first, bytes.data() + first,
                 std::min(chunk_bytes, bytes.size() - first), copy);
      copied_[first / chunk_bytes].record(copy);
    }
    chunks_ready_ = 0;
    return pinned_.slice(0, bytes.size());
  }

  bool is_open(std::size_t bytes) override {
    select(streams_.device);
    while (chunks_ready_ * chunk_bytes < bytes && copied_[chunks_ready_].has_fired()) {
      ++chunks_ready_;
    }
    return chunks_ready_ * chunk_bytes >= bytes;
  }

 private:
  Streams streams_;
  Buffer pinned_;
  Event written_;
  std::vector<Event> copied_;  // one for each chunk
  std::size_t chunks_ready_ = 0;
};

class Courier::Inbox final : public Gate {
 public:
  Inbox(Streams streams, std::size_t capacity)
      : streams_(std::move(streams)), pinned_(allocate_pinned(capacity)) {}

  [[nodiscard]] bool fits(std::size_t size) const { return size <= pinned_.size(); }

  Buffer load(const Buffer& target) {
    target_ = target;
    copied_bytes_ = 0;
    // Queued kernels may still have to read what the target holds now.
    read_.record(streams_.compute);
    read_.hold(streams_.copy.get());
    return pinned_.slice(0, target.size());
  }

  /// The last message must have left the pinned buffer.
  bool is_open(std::size_t /*bytes*/) override {
    select(streams_.device);
    return landed_.has_fired();
  }

  void arrived(std::size_t bytes) override {
    if (bytes - copied_bytes_ >= chunk_bytes) copy_up_to(bytes);
  }

  void land() {
    copy_up_to(target_.size());
    landed_.record(streams_.copy.get());
    landed_.hold(streams_.compute);
    target_ = {};
  }

 private:
  void copy_up_to(std::size_t end) {
    select(streams_.device);
    const std::size_t first = std::exchange(copied_bytes_, end);
    copy_async(target_.data() + first, pinned_.data() + first, end - first, streams_.copy.get());
  }

  Streams streams_;
  Buffer pinned_;
  Buffer target_;
  std::size_t copied_bytes_ = 0;
  Event read_;
  Event landed_;
};

Courier::Courier(Device device, Stream compute, bool direct)
    : streams_{device, compute, make_stream()}, direct_(direct) {}

template <class Box>
Parcel Courier::ship(std::vector<std::shared_ptr<Box>>& pool, const Buffer& bytes) {
  // A box is free when no parcel holds it any more.
  auto box = std::find_if(pool.begin(), pool.end(), [&](const std::shared_ptr<Box>& candidate) {
    return candidate.use_count() == 1 && candidate->fits(bytes.size());
  });
  if (box == pool.end()) box = pool.insert(box, std::make_shared<Box>(streams_, bytes.size()));
  return {(*box)->load(bytes), *box};
}

Parcel Courier::outbound(const Buffer& bytes) {
  if (!bytes.device().is_cuda()) return {bytes};
  return direct_ ? ship(fences_, bytes) : ship(outboxes_, bytes);
}

Parcel Courier::inbound(const Buffer& bytes) {
  if (!bytes.device().is_cuda()) return {bytes};
  return direct_ ? ship(fences_, bytes) : ship(inboxes_, bytes);
}

void Courier::land(const Parcel& parcel) const {
  if (parcel.gate && !direct_) static_cast<Inbox&>(*parcel.gate).land();
}

void Courier::upload(const Buffer& to, std::span<const std::byte> from) {
  auto slot = std::find_if(upload_slots_.begin(), upload_slots_.end(), [&](const UploadSlot& each) {
    return from.size() <= each.pinned.size() && each.copied.has_fired();
  });
  if (slot == upload_slots_.end())
    slot = upload_slots_.insert(slot, {allocate_pinned(from.size()), {}});
  std::copy(from.begin(), from.end(), slot->pinned.data());
  copy_async(to.data(), slot->pinned.data(), from.size(), streams_.compute);
  slot->copied.record(streams_.compute);
}

}  // namespace gossip::cuda
