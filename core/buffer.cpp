#include "core/cuda/entry.hpp"
#include "core/prefetch.hpp"

#include <gossip/buffer.hpp>
#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <new>
#include <string>

namespace gossip {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;

// Slurm and containers may set the limit on any ancestor of the process's own cgroup.
std::size_t apply_cgroup_limit(std::size_t memory) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() != 3 || !(fields[1].empty() || fields[1] == "memory")) continue;
    const std::filesystem::path root = "/sys/fs/cgroup/" + fields[1];
    const char* const file = fields[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    for (auto group = std::filesystem::path(fields[2]).relative_path();;
         group = group.parent_path()) {
      std::size_t limit = 0;
      if (std::ifstream(root / group / file) >> limit) memory = std::min(memory, limit);
      if (group.empty()) break;
    }
  }
  return memory;
}

}  // namespace

Buffer Buffer::on_host(std::size_t size) {
  const bool huge = size >= 2 * huge_page;
  const std::align_val_t alignment{huge ? huge_page : cache_line};
  auto* const memory = static_cast<std::byte*>(::operator new(size, alignment, std::nothrow));
  if (memory == nullptr) {
    throw Error(fmt::format("out of memory while allocating {}; use fewer workers per machine",
                            format_bytes(static_cast<double>(size))));
  }
  // MPI copies between local ranks by pinning the pages, which is far faster with huge pages.
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  std::memset(memory, 0, size);
  const auto release = [alignment](std::byte* bytes) { ::operator delete(bytes, alignment); };
  return {std::shared_ptr<std::byte>(memory, release), size, Device::cpu()};
}

Buffer Buffer::on(Device device, std::size_t size) {
  return device.is_cuda() ? cuda::allocate_zeroed(device, size) : on_host(size);
}

void copy_bytes(void* to, const void* from, std::size_t size, Device device, Stream stream) {
  if (size == 0) return;
  if (device.is_cuda()) return cuda::copy_and_wait(to, from, size, device, stream);
  std::memcpy(to, from, size);
}

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  Buffer buffer = on_host(bytes.size());
  std::copy(bytes.begin(), bytes.end(), buffer.data());
  return buffer;
}

std::size_t host_memory() {
  static const std::size_t memory =
      apply_cgroup_limit(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
  return memory;
}

}  // namespace gossip
