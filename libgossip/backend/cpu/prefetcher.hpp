#pragma once

#include "core/prefetch.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gossip::cpu {

/// Prefetches the operands of a pass on one tensor.
///
/// Each stage reads a few operands in a short burst, which the hardware predicts badly, and memory
/// would be idle while the other stages compute. So before every stage, the pass requests a small
/// part of the next tile of all operands. It alternates between the operands, because requesting
/// one at a time is much slower.
class Prefetcher {
 public:
  /// Forgets the operands. If it is not `enabled`, it ignores new ones.
  void reset(bool enabled) {
    enabled_ = enabled;
    floats_.clear();
    halves_.clear();
  }
  [[nodiscard]] bool is_enabled() const { return enabled_; }

  /// These take the first element of a tensor, or null.
  void add(const float* values) { insert(floats_, values); }
  void add(const std::uint16_t* values) { insert(halves_, values); }

  /// Continues from element `first`, at a pace of one tile in `calls` calls of `advance`.
  void start(std::size_t first, std::size_t calls) {
    next_ = first;
    calls_per_tile_ = calls;
    credit_ = 0;
  }

  void advance() {
    if (!enabled_) return;
    for (credit_ += tile_size / run; credit_ >= calls_per_tile_; credit_ -= calls_per_tile_) {
      request_run(floats_, next_);
      if (!halves_.empty()) request_run(halves_, next_);
      next_ += run;
    }
  }

 private:
  /// This many elements of an operand are requested together.
  static constexpr std::size_t run = 64;

  template <class T>
  void insert(std::vector<const T*>& operands, const T* values) const {
    if (enabled_ && values != nullptr && std::ranges::count(operands, values) == 0)
      operands.push_back(values);
  }

  template <class T>
  static void request_run(const std::vector<const T*>& operands, std::size_t first) {
    for (std::size_t offset = 0; offset < run * sizeof(T); offset += cache_line) {
      for (const T* values : operands) prefetch(values, first * sizeof(T) + offset);
    }
  }

  bool enabled_ = false;
  std::size_t next_ = 0;
  std::size_t calls_per_tile_ = 1;
  std::size_t credit_ = 0;
  std::vector<const float*> floats_;
  std::vector<const std::uint16_t*> halves_;
};

}  // namespace gossip::cpu
