#include "test/emulator/traffic.hpp"

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace emulator {
namespace {

constexpr std::size_t sector_bytes = 32;
constexpr std::size_t max_threads = 1024;

enum Access : std::uint8_t { load = 1, store = 2 };

class Counter {
 public:
  void begin_launch() { launches_.emplace_back(); }
  void end_launch() {
    for (const std::size_t sector : touched_) accesses_[sector] = 0;
    touched_.clear();
    by_thread_ = {};
  }

  /// Inlined, this would make every hook save registers, also in the suites that count nothing.
  [[gnu::noinline]] void record(Access access, const void* address, std::size_t size) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) -
                               reinterpret_cast<std::uintptr_t>(memory_.data());
    if (offset >= memory_.size()) return;
    Traffic& traffic = launches_.back();
    if (std::exchange(block_, blockIdx.x) != blockIdx.x) by_thread_ = {};
    traffic.longest_thread = std::max(traffic.longest_thread, ++by_thread_.at(threadIdx.x));
    for (std::size_t sector = offset / sector_bytes; sector * sector_bytes < offset + size;
         ++sector) {
      if ((accesses_[sector] & access) != 0) continue;
      if (accesses_[sector] == 0) touched_.push_back(sector);
      accesses_[sector] |= access;
      (access == load ? traffic.bytes_read : traffic.bytes_written) += sector_bytes;
    }
  }

  [[nodiscard]] const std::vector<Traffic>& launches() const { return launches_; }

 private:
  std::span<const std::byte> memory_ = global_memory();
  std::vector<std::uint8_t> accesses_ = std::vector<std::uint8_t>(memory_.size() / sector_bytes);
  std::vector<std::size_t> touched_;
  unsigned block_ = 0;
  std::array<std::uint64_t, max_threads> by_thread_{};  // Counts for the current block.
  std::vector<Traffic> launches_;
};

std::optional<Counter> counter;
thread_local Counter* running_launch = nullptr;

[[maybe_unused]] void record(Access access, const void* address, std::size_t size) {
  if (running_launch != nullptr) running_launch->record(access, address, size);
}

}  // namespace

void start_counting_traffic() { counter.emplace(); }

std::vector<Traffic> stop_counting_traffic() {
  return std::exchange(counter, std::nullopt).value().launches();
}

LaunchTraffic::LaunchTraffic() {
  if (!counter) return;
  running_launch = &*counter;
  running_launch->begin_launch();
}

LaunchTraffic::~LaunchTraffic() {
  if (running_launch != nullptr) std::exchange(running_launch, nullptr)->end_launch();
}

}  // namespace emulator

// A build with a real sanitizer has no traffic counts, since the two instrumentations conflict.
#ifdef GOSSIP_COUNTS_TRAFFIC
// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier): These are the compiler's names.
#define GOSSIP_ACCESS_HOOKS(size)                                                            \
  void __tsan_read##size(void* address) { emulator::record(emulator::load, address, size); } \
  void __tsan_write##size(void* address) { emulator::record(emulator::store, address, size); }

extern "C" {
GOSSIP_ACCESS_HOOKS(1)
GOSSIP_ACCESS_HOOKS(2)
GOSSIP_ACCESS_HOOKS(4)
GOSSIP_ACCESS_HOOKS(8)
GOSSIP_ACCESS_HOOKS(16)
void __tsan_read_range(void* address, std::size_t size) {
  emulator::record(emulator::load, address, size);
}
void __tsan_write_range(void* address, std::size_t size) {
  emulator::record(emulator::store, address, size);
}

// The instrumented files call these too.
void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void** /*pointer*/, void* /*value*/) {}
std::uint8_t __tsan_atomic8_load(const std::uint8_t* value, int /*order*/) {
  return __atomic_load_n(value, __ATOMIC_SEQ_CST);
}
std::uint64_t __tsan_atomic64_load(const std::uint64_t* value, int /*order*/) {
  return __atomic_load_n(value, __ATOMIC_SEQ_CST);
}
// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
std::uint32_t __tsan_atomic32_fetch_add(std::uint32_t* value, std::uint32_t addend, int /*order*/) {
  return __atomic_fetch_add(value, addend, __ATOMIC_SEQ_CST);
}
}
// NOLINTEND(*-identifier-naming, *-reserved-identifier)
#endif
