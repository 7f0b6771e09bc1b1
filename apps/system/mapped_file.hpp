#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace gossip::app {

/// A file that is mapped read-only, so that all ranks on a machine share one copy of it in memory.
struct MappedFile {
  /// Throws an InputError if the file cannot be read, or is empty.
  explicit MappedFile(const std::filesystem::path& path);

  /// The bytes stay mapped for as long as a copy of this pointer exists.
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};

}  // namespace gossip::app
