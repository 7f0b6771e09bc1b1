#pragma once

#include <gossip/buffer.hpp>

#include <cstdint>

namespace gossip {

/// Zeroed memory that other processes of the same user and host can map. It has no name, so it
/// cannot outlive them, and it does not count against the size of /dev/shm.
class SharedMemory {
 public:
  /// Tells another process where to find the memory, for as long as this object exists.
  struct Address {
    std::int64_t process = 0;
    std::int64_t descriptor = -1;
    std::uint64_t inode = 0;
  };

  /// If the system refuses, `bytes` is empty and the address is invalid.
  explicit SharedMemory(std::size_t size);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] const Address& address() const { return address_; }
  /// The buffer stays valid after this object is gone.
  [[nodiscard]] const Buffer& bytes() const { return bytes_; }

  /// Maps another process's memory for reading. The result is empty if that is not possible, as
  /// between containers.
  static Buffer map(const Address& address, std::size_t size);

 private:
  Address address_;
  Buffer bytes_;
};

}  // namespace gossip
