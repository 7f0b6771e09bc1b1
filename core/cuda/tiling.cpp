#include "core/cuda/tiling.hpp"

namespace gossip::cuda {

Tiling::Tiling(Layout layout, Device device, Stream stream)
    : layout_(std::move(layout)), device_(device), stream_(stream) {
  std::vector<Tile> tiles;
  for (std::uint32_t tensor = 0; tensor < layout_.tensors(); ++tensor) {
    const auto size = static_cast<std::uint32_t>(layout_.size(tensor));
    const auto head = static_cast<std::uint32_t>(tiles.size());
    for (std::uint32_t first = 0; first < size; first += block_elements) {
      tiles.push_back({layout_.offset(tensor), tensor, size, first, head});
    }
  }
  tiles_ = on_device(std::as_bytes(std::span(tiles)));
}

Buffer Tiling::on_device(std::span<const std::byte> bytes) const {
  Buffer copy = allocate(device_, bytes.size(), stream_);
  copy_bytes(copy.data(), bytes.data(), bytes.size(), device_, stream_);
  return copy;
}

}  // namespace gossip::cuda
