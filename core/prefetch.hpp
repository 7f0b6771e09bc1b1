#pragma once

#include "core/layout.hpp"

#include <cstddef>
#include <cstdint>

namespace gossip {

constexpr std::size_t cache_line = 64;

/// Starts to load the cache line that lies `offset` bytes after `base`, which need not be valid.
inline void prefetch(const void* base, std::size_t offset) {
  // The L1 cache allows so few outstanding misses that a burst of prefetches into it would stall.
  constexpr int into_l2 = 2;
  // The address is computed as an integer, since it may lie past the end of the memory.
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + offset;
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, into_l2);
  asm volatile("");  // GCC would otherwise remove the calls of a function that only prefetches.
}

/// Prefetches the part of a message that is needed two tiles after the one at `tile`.
inline void prefetch_message(const void* tile, std::size_t bits_per_element) {
  const std::size_t bytes = tile_size * bits_per_element / 8;
  for (std::size_t offset = 0; offset < bytes; offset += cache_line)
    prefetch(tile, 2 * bytes + offset);
}

}  // namespace gossip
