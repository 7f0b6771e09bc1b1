#pragma once

#include <gossip/compressor.hpp>

#include <array>

namespace gossip::compressors {

/// An encoder that can share a tensor with others of its kind, one per thread. All of them begin
/// the same message, and each observes one range of tiles. The message is bitwise the same as one
/// encoder's.
class RangeEncoder : public TileEncoder {
 public:
  using Encoders = std::span<RangeEncoder* const>;

  /// Acts as `finish`. It is called on `all` encoders concurrently, once they have observed their
  /// ranges. They are in the order of those ranges.
  virtual std::size_t finish_range(Encoders all, TileSource& source) = 0;

  std::size_t finish(TileSource& source) final { return finish_range(std::array{this}, source); }
};

}  // namespace gossip::compressors
