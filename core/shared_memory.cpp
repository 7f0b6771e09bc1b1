#include "core/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gossip {
namespace {

Buffer map_file(int descriptor, std::size_t size, int protection) {
  void* const memory = mmap(nullptr, size, protection, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) return {};
  madvise(memory, size, MADV_HUGEPAGE);
  const auto unmap = [size](std::byte* bytes) { munmap(bytes, size); };
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), unmap), size, Device::cpu()};
}

/// The memory counts as a file, and a file above `ulimit -f` would raise SIGXFSZ.
bool is_within_file_limit(std::size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace

SharedMemory::SharedMemory(std::size_t size) {
  const int descriptor = memfd_create("libgossip", MFD_CLOEXEC);
  address_ = {getpid(), descriptor};
  struct stat status{};
  if (descriptor < 0 || !is_within_file_limit(size) ||
      ftruncate(descriptor, static_cast<off_t>(size)) != 0 || fstat(descriptor, &status) != 0)
    return;
  address_.inode = status.st_ino;
  bytes_ = map_file(descriptor, size, PROT_READ | PROT_WRITE);
}

SharedMemory::~SharedMemory() {
  if (address_.descriptor >= 0) close(static_cast<int>(address_.descriptor));
}

Buffer SharedMemory::map(const Address& address, std::size_t size) {
  const std::string path = fmt::format("/proc/{}/fd/{}", address.process, address.descriptor);
  // In another container the same numbers may mean another file, which must not be opened.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != address.inode ||
      static_cast<std::size_t>(status.st_size) != size)
    return {};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  Buffer bytes = map_file(descriptor, size, PROT_READ);
  close(descriptor);
  return bytes;
}

}  // namespace gossip
