#pragma once

#include "compressors/codec.hpp"
#include "compressors/formats/scheme.hpp"
#include "core/layout.hpp"
#include "core/transfer_buffer.hpp"

#include <gossip/allocator.hpp>
#include <gossip/experimental/pass.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gossip {

/// Hides the gradients if a flag in device memory is set, so that the host need not wait for the
/// flag. Kernels skip a tensor whose gradient is null.
class GradientMask {
 public:
  virtual ~GradientMask() = default;

  /// Queues a copy of a table of pointers into `masked`, in which all are null if `*flag` is not 0.
  virtual void apply(const Buffer& masked, float* const* table, const float* flag) = 0;
  /// Waits for the last `apply`, and returns whether its flag was set.
  virtual bool was_set() = 0;
};

/// Provides memory and kernels on one device, for one layout of tensors. Work runs in the order of
/// the calls, but only `download`, `squared_norm` and `wait` guarantee that it has finished when
/// they return.
class Backend {
 public:
  explicit Backend(Layout layout) : layout_(std::move(layout)) {}
  virtual ~Backend() = default;

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] virtual Device device() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;
  /// Returns the bytes of memory available to each of the `local_workers` on this machine.
  [[nodiscard]] virtual std::size_t memory_share(int local_workers) const = 0;

  /// Returns false if kernels are known to be unable to access that address.
  [[nodiscard]] virtual bool can_address(const void* /*memory*/) const { return true; }

  /// Returns zeroed memory on the device.
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// Returns host memory that kernels can write, so that the host can read it without waiting.
  virtual Buffer allocate_shared(std::size_t bytes) { return Buffer::on_host(bytes); }
  virtual void upload(const Buffer& to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const Buffer& from) = 0;

  virtual std::unique_ptr<Codec> make_codec(std::shared_ptr<const Compressor> compressor) = 0;
  /// Runs the pass, and clears it.
  virtual void run(Pass& pass) = 0;
  /// Runs `target = sum` as a pass of its own.
  void assign(Vector target, const Sum& sum) {
    assignment_.assign(target, sum);
    run(assignment_);
  }
  virtual double squared_norm(const Sum& sum) = 0;
  /// Sets the float in `factor` to the `clip_factor` of the values. The host does not wait for it.
  virtual void find_clip_factor(const Buffer& factor, Vector values, double max_norm) = 0;

  // These work on any range of floats, and not only on a full model.

  /// total += part.
  virtual void accumulate(const Buffer& total, const Buffer& part) = 0;
  virtual void round_to_halves(DataType format, const Buffer& halves, const Buffer& values) = 0;
  /// values = halves, or with `add`, values += halves.
  virtual void widen_halves(DataType format, const Buffer& values, const Buffer& halves,
                            bool add) = 0;

  virtual void wait() {}

  /// Returns null if the host can read a flag without waiting.
  virtual GradientMask* gradient_mask() { return nullptr; }

  /// Returns the buffer that the transport sends for `bytes`, once the work queued so far has
  /// written them.
  virtual TransferBuffer outbound(const Buffer& bytes) { return {bytes}; }
  /// Returns the buffer that the transport receives into, once that work has read `bytes`.
  virtual TransferBuffer inbound(const Buffer& bytes) { return {bytes}; }
  /// Call this when an inbound transfer has finished. Work that is queued later sees its data.
  virtual void finish_inbound(const TransferBuffer& /*buffer*/) {}

  /// Prepares `message` for `codec`. If it had another codec, it gets new memory of its own.
  void prepare_message(Message& message, Codec& codec, const MessageOrigin& origin);
  /// Returns at least that many bytes on the host or the device, recycled ones if possible.
  Buffer acquire(std::size_t bytes, Device where);
  /// Takes the memory for a later `acquire`. Queued work may still use it, but no transfer may.
  void recycle(Buffer& memory);
  void recycle(Message& message);
  void free_recycled() { recycled_.clear(); }

 private:
  [[nodiscard]] virtual Device device_of_messages(const Codec& /*codec*/) const { return device(); }

  Layout layout_;
  std::vector<Buffer> recycled_;
  Pass assignment_;
};

struct BackendRequest {
  Device device;
  Stream stream = nullptr;
  /// The transport gets device memory directly, without staging on the host.
  bool direct_transfers = false;
  int threads = 1;
  Allocator allocator{};
  /// Some rank uses direct transfers, so all ranks split their messages into large chunks.
  bool large_chunks = false;
};

std::unique_ptr<Backend> make_backend(Layout layout, const BackendRequest& request);
std::unique_ptr<Backend> make_cpu_backend(Layout layout, int threads = 1, Allocator allocator = {});
std::unique_ptr<Backend> make_cuda_backend(Layout layout, const BackendRequest& request);

inline Vector flat(const Buffer& buffer) { return {.flat = buffer.as<float>().data()}; }

/// Holds one value per tensor, which the host edits and kernels read.
template <class T>
class TensorTable {
 public:
  explicit TensorTable(Backend& backend)
      : backend_(&backend),
        values_(backend.layout().tensors()),
        copy_(backend.allocate(values_.size() * sizeof(T))) {}

  const T& operator[](std::size_t tensor) const { return values_[tensor]; }
  void set(std::size_t tensor, const T& value) {
    stale_ = stale_ || !(values_[tensor] == value);
    values_[tensor] = value;
  }

  [[nodiscard]] std::span<const T> on_host() const { return values_; }
  void assign(std::span<const T> values) {
    for (std::size_t tensor = 0; tensor < values.size(); ++tensor) set(tensor, values[tensor]);
  }

  /// Returns the table in the back end's memory, after uploading any changes.
  const T* for_kernels() {
    if (std::exchange(stale_, false)) backend_->upload(copy_, std::as_bytes(std::span(values_)));
    return copy_.as<T>().data();
  }

 private:
  Backend* backend_;
  std::vector<T> values_;
  Buffer copy_;
  bool stale_ = true;
};

}  // namespace gossip
