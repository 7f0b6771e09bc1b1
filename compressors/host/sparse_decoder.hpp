#pragma once

#include "compressors/formats/sparse.hpp"

#include <gossip/compressor.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <span>

namespace gossip::compressors {

/// Iterates over the increasing indices of a sparse message, tile by tile. It reads them in small
/// batches, so that this work overlaps the memory traffic of the pass. `Indices` has:
///
///   Indices(elements, kept, message, origin)
///   Word seek(first)     moves to the first index that is at least `first`, and returns its number
///   void read(batch)     writes the next indices
template <class Indices>
class IndexCursor {
 public:
  void begin(std::size_t elements, formats::Word kept, const std::byte* message,
             const MessageOrigin& origin) {
    indices_.emplace(static_cast<formats::Word>(elements), kept, message, origin);
    kept_ = kept;
    has_started_ = false;
  }

  /// Calls `body(j, offset in the tile)` for each index j that lies in the tile. The first tile may
  /// be anywhere in the tensor, and the others must follow it.
  template <class Body>
  void for_each_in_tile(std::size_t first, std::size_t count, const Body& body) {
    if (!std::exchange(has_started_, true))
      read_batch(indices_->seek(static_cast<formats::Word>(first)));
    for (;;) {
      std::size_t i = next_;
      for (; batch_[i] - first < count; ++i) body(batch_start_ + i, batch_[i] - first);
      next_ = i;
      if (i < batch_size) return;
      read_batch(batch_start_ + batch_size);
    }
  }

 private:
  static constexpr std::size_t batch_size = 32;

  void read_batch(std::size_t start) {
    const std::size_t size = std::min(batch_size, kept_ - start);
    indices_->read(std::span(batch_).first(size));
    batch_[size] = std::numeric_limits<formats::Word>::max();  // This is a sentinel.
    batch_start_ = start;
    next_ = 0;
  }

  std::optional<Indices> indices_;
  std::size_t kept_ = 0;
  bool has_started_ = false;
  std::array<formats::Word, batch_size + 1> batch_{};
  std::size_t batch_start_ = 0;
  std::size_t next_ = 0;
};

/// Decodes `topk` and `randk`. Both messages start with their values, in order of index.
template <class Indices>
class SparseDecoder final : public TileDecoder {
 public:
  explicit SparseDecoder(const auto& scheme) : fraction_(scheme.fraction) {}

  void begin(std::size_t elements, std::span<const std::byte> message,
             const MessageOrigin& origin) override {
    values_ = formats::field<float>(message.data(), 0);
    indices_.begin(elements, formats::kept_count(fraction_, elements), message.data(), origin);
  }

  void add(std::size_t first, float scale, std::span<float> tile) override {
    const float* const values = values_;
    indices_.for_each_in_tile(first, tile.size(), [=](std::size_t j, std::size_t offset) {
      tile[offset] += scale * values[j];
    });
  }

 private:
  double fraction_;
  const float* values_ = nullptr;
  IndexCursor<Indices> indices_;
};

}  // namespace gossip::compressors
