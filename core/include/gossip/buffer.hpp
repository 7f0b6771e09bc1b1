#pragma once

#include <gossip/device.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace gossip {

/// Bytes on a device. Copies and slices share ownership, so memory outlives any transfer that
/// still uses it, whatever became of the object that started the transfer.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<std::byte> memory, std::size_t size, Device device)
      : memory_(std::move(memory)), size_(size), device_(device) {}

  /// Zeroed host memory, aligned to a cache line.
  static Buffer on_host(std::size_t size);
  /// Zeroed memory on any device.
  static Buffer on(Device device, std::size_t size);
  static Buffer copy_of(std::span<const std::byte> bytes);

  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Device device() const { return device_; }

  template <class T = std::byte>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }

  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t size) const {
    return {std::shared_ptr<std::byte>(memory_, data() + offset), size, device_};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
  Device device_;
};

/// Copies within `device`, or between it and the host, after the work queued on `stream`. It
/// returns when the copy is done.
void copy_bytes(void* to, const void* from, std::size_t size, Device device, Stream stream = {});

template <class T>
Buffer copy_to(Device device, const std::vector<T>& values) {
  Buffer copy = Buffer::on(device, values.size() * sizeof(T));
  copy_bytes(copy.data(), values.data(), copy.size(), device);
  return copy;
}

/// The machine's memory, or the limit of this process's control group if that is lower.
std::size_t host_memory();

}  // namespace gossip
