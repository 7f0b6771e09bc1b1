#include "core/allocator.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <bit>
#include <cstdint>

namespace gossip {

Buffer try_allocator(const Allocator& allocator, Device device, std::size_t size, Stream stream) {
  constexpr std::size_t alignment = 64;
  if (!allocator || size == 0) return {};
  const Buffer buffer = allocator(device, size, stream);
  if (buffer.data() == nullptr) return {};
  const bool is_aligned = std::bit_cast<std::uintptr_t>(buffer.data()) % alignment == 0;
  if (is_aligned && buffer.size() >= size && buffer.device() == device)
    return buffer.slice(0, size);
  throw InputError(fmt::format(
      "the allocator returned {} {}bytes on {}; it must return {} bytes on {}, aligned to {}",
      buffer.size(), is_aligned ? "" : "misaligned ", to_string(buffer.device()), size,
      to_string(device), alignment));
}

}  // namespace gossip
