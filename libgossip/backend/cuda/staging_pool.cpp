#include "libgossip/backend/cuda/staging_pool.hpp"

#include "core/cuda/stream_memory.hpp"
#include "core/layout.hpp"

#include <algorithm>
#include <array>

namespace gossip::cuda {
namespace {

// Each chunk costs the caller a copy and an event record, and a small one does not fill the bus.
constexpr std::size_t max_chunks = 8;
constexpr std::size_t min_chunk_bytes = std::size_t{1} << 20;

std::size_t chunk_bytes_for(std::size_t message_bytes) {
  const std::size_t units = ceil_div(message_bytes, max_chunks * min_chunk_bytes);
  return std::max<std::size_t>(units, 1) * min_chunk_bytes;
}

}  // namespace

/// The buffers share ownership of this stream, because the transport may hold one after the pool
/// has been destroyed.
struct StagingPool::CopyStream {
  explicit CopyStream(Device gpu) : device(gpu) {}

  Device device;
  std::shared_ptr<CUstream_st> handle = make_stream();
  StreamMemory memory{device, handle.get()};
};

/// Lets a CUDA-aware MPI access device memory once the work queued so far has finished with it.
class StagingPool::DirectAccess final : public ReadyEvent {
 public:
  DirectAccess(const std::shared_ptr<CopyStream>& stream, std::size_t /*capacity*/)
      : device_(stream->device) {}

  static bool fits(std::size_t /*size*/) { return true; }

  Buffer start(const Buffer& bytes, Stream compute) {
    queued_.record(compute);
    return bytes;
  }

  [[nodiscard]] Device device() const override { return device_; }

  bool is_ready(std::size_t /*bytes*/) override {
    select(device_);  // The MPI call that follows uses the current context.
    return queued_.has_fired();
  }

 private:
  Device device_;
  Event queued_;
};

/// A pinned host buffer that stands in for device memory during one transfer at a time.
class StagingPool::PinnedBuffer : public ReadyEvent {
 public:
  PinnedBuffer(std::shared_ptr<CopyStream> stream, std::size_t capacity)
      : stream_(std::move(stream)), pinned_(stream_->memory.allocate_pinned(capacity)) {}

  [[nodiscard]] bool fits(std::size_t size) const { return size <= pinned_.size(); }
  [[nodiscard]] Device device() const override { return stream_->device; }

 protected:
  std::shared_ptr<CopyStream> stream_;
  // Freeing `pinned_` waits for the copies, so `on_device_` must be destroyed after it.
  Buffer on_device_;
  Buffer pinned_;
};

class StagingPool::SendBuffer final : public PinnedBuffer {
 public:
  using PinnedBuffer::PinnedBuffer;

  Buffer start(const Buffer& source, Stream compute) {
    Stream copy = stream_->handle.get();
    on_device_ = source;
    chunk_bytes_ = chunk_bytes_for(source.size());
    chunks_ready_ = 0;
    written_.record(compute);
    written_.hold(copy);
    for (std::size_t first = 0; first < source.size(); first += chunk_bytes_) {
      copy_async(pinned_.data() + first, source.data() + first,
                 std::min(chunk_bytes_, source.size() - first), copy);
      copied_.at(first / chunk_bytes_).record(copy);
    }
    return pinned_.slice(0, source.size());
  }

  bool is_ready(std::size_t bytes) override {
    while (ready_bytes() < bytes && copied_.at(chunks_ready_).has_fired()) ++chunks_ready_;
    if (ready_bytes() >= on_device_.size()) on_device_ = {};
    return ready_bytes() >= bytes;
  }

 private:
  [[nodiscard]] std::size_t ready_bytes() const { return chunks_ready_ * chunk_bytes_; }

  Event written_;
  std::array<Event, max_chunks> copied_;
  std::size_t chunk_bytes_ = 0;
  std::size_t chunks_ready_ = 0;
};

class StagingPool::ReceiveBuffer final : public PinnedBuffer {
 public:
  using PinnedBuffer::PinnedBuffer;

  Buffer start(const Buffer& target, Stream compute) {
    on_device_ = target;
    copied_bytes_ = 0;
    // Queued kernels may still have to read what the target holds now.
    read_.record(compute);
    read_.hold(stream_->handle.get());
    return pinned_.slice(0, target.size());
  }

  /// The buffer is ready once the previous message has been copied out of it.
  bool is_ready(std::size_t /*bytes*/) override { return copied_.has_fired(); }

  void arrived(std::size_t bytes) override {
    if (bytes == on_device_.size() || bytes - copied_bytes_ >= chunk_bytes_for(on_device_.size()))
      copy_up_to(bytes);
  }

  void finish(Stream compute) {
    copy_up_to(on_device_.size());
    copied_.record(stream_->handle.get());
    copied_.hold(compute);
    on_device_ = {};
  }

 private:
  void copy_up_to(std::size_t end) {
    select(stream_->device);
    const std::size_t first = std::exchange(copied_bytes_, end);
    copy_async(on_device_.data() + first, pinned_.data() + first, end - first,
               stream_->handle.get());
  }

  std::size_t copied_bytes_ = 0;
  Event read_;
  Event copied_;
};

StagingPool::StagingPool(Device device, Stream compute, bool direct)
    : compute_(compute),
      direct_(direct),
      send_stream_(std::make_shared<CopyStream>(device)),
      receive_stream_(std::make_shared<CopyStream>(device)) {}

template <class Slot>
TransferBuffer StagingPool::acquire(std::vector<std::shared_ptr<Slot>>& pool,
                                    const std::shared_ptr<CopyStream>& stream,
                                    const Buffer& bytes) {
  select(stream->device);
  // A slot is free once no TransferBuffer refers to it.
  const auto is_free = [](const std::shared_ptr<Slot>& slot) { return slot.use_count() == 1; };
  auto slot = std::ranges::find_if(pool, [&](const std::shared_ptr<Slot>& candidate) {
    return is_free(candidate) && candidate->fits(bytes.size());
  });
  if (slot == pool.end()) {
    std::erase_if(pool, is_free);  // They are too small, and the new slot can do their work.
    slot = pool.insert(pool.end(), std::make_shared<Slot>(stream, bytes.size()));
  }
  return {(*slot)->start(bytes, compute_), *slot};
}

TransferBuffer StagingPool::outbound(const Buffer& bytes) {
  if (!bytes.device().is_cuda()) return {bytes};
  return direct_ ? acquire(direct_accesses_, send_stream_, bytes)
                 : acquire(send_buffers_, send_stream_, bytes);
}

TransferBuffer StagingPool::inbound(const Buffer& bytes) {
  if (!bytes.device().is_cuda()) return {bytes};
  return direct_ ? acquire(direct_accesses_, receive_stream_, bytes)
                 : acquire(receive_buffers_, receive_stream_, bytes);
}

void StagingPool::finish_inbound(const TransferBuffer& buffer) const {
  if (buffer.ready_event && !direct_)
    static_cast<ReceiveBuffer&>(*buffer.ready_event).finish(compute_);
}

}  // namespace gossip::cuda
