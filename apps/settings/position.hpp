#pragma once

#include <cstdint>

namespace gossip::app {

/// The position of a run between two steps.
struct Position {
  std::int64_t step = 0;
  std::int64_t total_steps = 0;
  std::int64_t steps_per_epoch = 1;
  /// The offset of the epoch count: `step + shift` steps of the current global batch size would
  /// reach this position. It is 0 unless that size has changed.
  std::int64_t shift = 0;
  /// This is true if the run's length was given in epochs rather than steps.
  bool counts_epochs = false;

  [[nodiscard]] std::int64_t epoch() const { return (step + shift) / steps_per_epoch; }
  [[nodiscard]] double epochs() const {
    return static_cast<double>(step + shift) / static_cast<double>(steps_per_epoch);
  }
  [[nodiscard]] std::int64_t start_of_epoch(std::int64_t number) const {
    return number * steps_per_epoch - shift;
  }
  [[nodiscard]] double fraction_done() const {
    const std::int64_t added = counts_epochs ? shift : 0;
    return static_cast<double>(step + added) / static_cast<double>(total_steps + added);
  }
};

}  // namespace gossip::app
