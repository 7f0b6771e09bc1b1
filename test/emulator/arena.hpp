#pragma once

#include "test/emulator/emulator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace emulator {

/// Device memory. Host code that touches it crashes, as it would on a real GPU; new memory holds
/// NaN; and under AddressSanitizer so does a kernel that leaves its allocation.
class Arena {
 public:
  struct Allocation {
    std::size_t size;
    int device;
  };

  /// Opens the memory for a scope.
  class Access {
   public:
    explicit Access(Arena& arena) : arena_(arena) { arena_.protect(PROT_READ | PROT_WRITE); }
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access() { arena_.protect(PROT_NONE); }

   private:
    Arena& arena_;
  };

  [[nodiscard]] const char* base() const { return base_; }

  /// Null if there is no room.
  void* allocate(std::size_t size, int device) {
    char* place = base_;
    for (const auto& [start, allocation] : allocations_) {
      if (place + padded(size) <= start) break;
      place = start + padded(allocation.size);
    }
    if (size > memory_bytes || place + padded(size) > base_ + memory_bytes) return nullptr;
    allocations_[place] = {size, device};
    const Access access(*this);
    ASAN_POISON_MEMORY_REGION(place, padded(size));
    ASAN_UNPOISON_MEMORY_REGION(place, size);
    std::memset(place, 0xFF, size);
    return place;
  }

  /// Work that still reads the memory finds NaN or zeros, and no longer its data.
  void free(void* memory) {
    const auto found = allocations_.find(static_cast<char*>(memory));
    if (found == allocations_.end()) die("cudaFree of memory that is not allocated");
    const Access access(*this);
    std::memset(memory, 0xFF, std::min(found->second.size, 2 * page));
    ASAN_POISON_MEMORY_REGION(memory, found->second.size);
    // Pages that are given back make changing the protection cheap again.
    if (found->second.size > page) {
      char* const first = found->first + (page - (found->first - base_) % page) % page;
      madvise(first, (found->first + found->second.size - first) / page * page, MADV_DONTNEED);
    }
    allocations_.erase(found);
  }

  [[nodiscard]] std::size_t allocated_bytes() const {
    std::size_t total = 0;
    for (const auto& [start, allocation] : allocations_) total += allocation.size;
    return total;
  }

  /// The allocation that holds the address, or null.
  [[nodiscard]] const Allocation* find(const void* memory) const {
    const auto* const address = static_cast<const char*>(memory);
    auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) return nullptr;
    --after;
    return address < after->first + after->second.size ? &after->second : nullptr;
  }

 private:
  static constexpr std::size_t page = 4096;

  /// CUDA aligns to 256 bytes; at least that many are left between neighbours.
  static std::size_t padded(std::size_t size) { return (size + 511) / 256 * 256; }

  void protect(int protection) {
    mprotect(base_, memory_bytes, memory_is_open() ? PROT_READ | PROT_WRITE : protection);
  }

  char* base_ = static_cast<char*>(
      mmap(nullptr, memory_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, Allocation, std::less<>> allocations_;
};

}  // namespace emulator
