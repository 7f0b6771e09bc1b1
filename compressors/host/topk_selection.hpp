#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gossip::compressors {

/// Finds the k values of largest magnitude in a stream of tiles, exactly, in O(k) memory. Ties go
/// to the lower index. Only values whose key is above a lower bound, the floor, become candidates.
/// Whenever those fill their buffer, the top k are kept and the floor rises to their smallest key.
class TopkSelection {
 public:
  /// Every key is above this.
  static constexpr std::int32_t no_floor = -1;

  void begin(std::size_t kept, std::int32_t floor);
  void observe(std::size_t first, std::span<const float> tile);
  /// Takes the candidates of a selection that began in the same way, and observed later tiles.
  void append(const TopkSelection& later);
  /// Returns false if fewer than k values were above the floor. The caller must retry with a lower
  /// one.
  bool finish();

  /// Returns the selected indices in increasing order.
  [[nodiscard]] std::span<const std::uint32_t> indices() const { return {indices_.data(), count_}; }
  [[nodiscard]] std::span<const float> values() const { return {values_.data(), count_}; }
  /// Returns the smallest selected key.
  [[nodiscard]] std::int32_t threshold() const { return floor_; }
  /// Returns how many values were candidates at some time.
  [[nodiscard]] std::size_t considered() const { return considered_; }

 private:
  [[nodiscard]] std::size_t limit() const { return 4 * kept_ + 64; }
  void keep_top_k();

  std::size_t kept_ = 0;
  std::int32_t floor_ = no_floor;
  std::size_t count_ = 0;
  std::size_t considered_ = 0;
  std::vector<std::uint32_t> indices_;
  std::vector<float> values_;
};

/// Predicts a tensor's floor from its previous threshold. It affects the speed, never the result.
class FloorGuess {
 public:
  [[nodiscard]] std::int32_t floor() const;
  void record_hit(std::int32_t threshold, std::size_t considered, std::size_t kept);
  void record_miss(std::int32_t threshold);

 private:
  void scale_margin(double factor);

  std::int32_t threshold_ = 0;
  double margin_ = 1 << 20;  // The unit is a key. Doubling a magnitude adds 2^23 to its key.
};

}  // namespace gossip::compressors
