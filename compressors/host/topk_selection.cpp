#include "compressors/host/topk_selection.hpp"

#include "compressors/formats/sparse.hpp"
#include "compressors/host/select_kernels.hpp"
#include "core/layout.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace gossip::compressors {
namespace {

constexpr std::int32_t largest_key = std::numeric_limits<std::int32_t>::max();

/// The top k values are those with a key above `key`, and the first `ties` with exactly that key.
struct Cut {
  std::int32_t key;
  std::size_t ties;
};

// This bisects on the key. Counting vectorises, so it is faster than quickselect with its branches.
Cut find_cut(std::span<const float> values, std::size_t kept, std::int32_t floor) {
  if (values.size() == kept) return {TopkSelection::no_floor, 0};
  // More than k keys are above `low`. Survivors of an earlier cut may lie on the floor itself.
  std::int32_t low = std::max(floor - 1, TopkSelection::no_floor);
  std::int32_t high = largest_key;
  std::size_t above_high = 0;
  while (low + 1 < high && above_high < kept) {
    const std::int32_t middle = std::midpoint(low, high);
    const std::size_t above = simd::count_above(values, middle);
    if (above > kept) {
      low = middle;
    } else {
      high = middle;
      above_high = above;
    }
  }
  return {high, kept - above_high};
}

}  // namespace

void TopkSelection::begin(std::size_t kept, std::int32_t floor) {
  kept_ = kept;
  floor_ = floor;
  count_ = 0;
  considered_ = 0;
  const std::size_t capacity = std::max(indices_.size(), limit() + tile_size + simd::find_padding);
  indices_.resize(capacity);
  values_.resize(capacity);
}

void TopkSelection::observe(std::size_t first, std::span<const float> tile) {
  if (count_ >= limit()) keep_top_k();
  std::uint32_t* const indices = &indices_[count_];
  float* const values = &values_[count_];
  const std::size_t found =
      simd::find_above(tile, floor_, static_cast<std::uint32_t>(first), indices);
  for (std::size_t i = 0; i < found; ++i) values[i] = tile[indices[i] - first];
  count_ += found;
  considered_ += found;
}

void TopkSelection::append(const TopkSelection& later) {
  for (std::size_t i = 0; i < later.count_; ++i) {
    if (count_ >= limit()) keep_top_k();
    indices_[count_] = later.indices_[i];
    values_[count_] = later.values_[i];
    count_ += formats::magnitude_key(later.values_[i]) > floor_ ? 1 : 0;
  }
  considered_ += later.considered_;
}

bool TopkSelection::finish() {
  if (count_ < kept_) return false;
  keep_top_k();
  return true;
}

void TopkSelection::keep_top_k() {
  const auto [cut, ties] = find_cut(values(), kept_, floor_);
  std::size_t ties_seen = 0;
  std::size_t written = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    const std::int32_t key = formats::magnitude_key(values_[i]);
    indices_[written] = indices_[i];
    values_[written] = values_[i];
    // A test of its own for the ties would make GCC branch on each key, which is unpredictable.
    written += key > cut - (ties_seen < ties ? 1 : 0) ? 1 : 0;
    ties_seen += key == cut ? 1 : 0;
  }
  count_ = written;
  std::int32_t least = largest_key;
  for (const float value : values()) least = std::min(least, formats::magnitude_key(value));
  floor_ = least;
}

std::int32_t FloorGuess::floor() const {
  return std::max(TopkSelection::no_floor, threshold_ - static_cast<std::int32_t>(margin_));
}

void FloorGuess::record_hit(std::int32_t threshold, std::size_t considered, std::size_t kept) {
  threshold_ = threshold;
  // A miss costs a second pass, so aim at a generous surplus and shrink the margin slowly.
  const double wanted_surplus = 0.5 * static_cast<double>(kept) + 16;
  scale_margin(std::clamp(wanted_surplus / static_cast<double>(considered - kept + 1), 0.85, 1.5));
}

void FloorGuess::record_miss(std::int32_t threshold) {
  threshold_ = threshold;
  scale_margin(2);
}

void FloorGuess::scale_margin(double factor) {
  margin_ = std::clamp(margin_ * factor, 0x1p8, 0x1p25);
}

}  // namespace gossip::compressors
