#pragma once

#include "core/cuda/stream_memory.hpp"
#include "core/layout.hpp"

#include <gossip/cuda.hpp>

#include <cstdint>
#include <span>
#include <vector>

namespace gossip::cuda {

/// The elements that one thread block works on: four quads for each thread.
constexpr std::uint32_t block_elements = 16 * block_threads;

/// A run of up to `block_elements` elements of one tensor.
struct Tile {
  std::size_t offset;  // of the tensor, in a flat model
  std::uint32_t tensor;
  std::uint32_t size;   // of the tensor
  std::uint32_t first;  // within the tensor
  std::uint32_t head;   // the number of the tensor's first tile

  [[nodiscard]] GOSSIP_HOST_DEVICE std::uint32_t end() const {
    return size - first < block_elements ? size : first + block_elements;
  }
  /// How many tiles the tensor has.
  [[nodiscard]] GOSSIP_HOST_DEVICE std::uint32_t siblings() const {
    return (size - 1) / block_elements + 1;
  }
};

/// A model cut into tiles on a device. One launch covers all its tensors, however many there are.
class Tiling {
 public:
  /// The memory must outlive it. Kernels run on that memory's stream.
  Tiling(Layout layout, const StreamMemory& memory);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Stream stream() const { return memory_.stream(); }
  [[nodiscard]] std::size_t tiles() const { return tiles_.size() / sizeof(Tile); }

  /// Returns the table of all tiles, in device memory.
  [[nodiscard]] const Tile* table_of_tiles() const { return tiles_.as<const Tile>().data(); }

  /// Runs a block for each tile. The kernel's first parameter is the table of those.
  template <class Kernel, class... Arguments>
  void for_each_tile(Kernel kernel, const Arguments&... arguments) const {
    launch(kernel, tiles(), stream(), table_of_tiles(), arguments...);
  }

  /// Zeroed device memory.
  template <class T>
  [[nodiscard]] std::shared_ptr<T> scratch(std::size_t count) const {
    return typed<T>(memory_.allocate(count * sizeof(T)));
  }

  /// A copy on the device. It waits, so it is for setting up.
  template <class T>
  [[nodiscard]] std::shared_ptr<const T> table(const std::vector<T>& values) const {
    return typed<const T>(on_device(std::as_bytes(std::span(values))));
  }

 private:
  template <class T>
  static std::shared_ptr<T> typed(const Buffer& buffer) {
    return {buffer.as<T>().data(), [buffer](T* /*values*/) {}};
  }
  [[nodiscard]] Buffer on_device(std::span<const std::byte> bytes) const;

  Layout layout_;
  const StreamMemory& memory_;
  Buffer tiles_;
};

}  // namespace gossip::cuda
