#pragma once

#include "training/position.hpp"

#include <optional>
#include <string>

namespace gossip::app {

/// A stretch of a run, in either epochs or steps. Something that recurs at an interval of 0 happens
/// only at the end.
struct Interval {
  double epochs = 0;
  std::int64_t steps = 0;

  /// Reads a number of epochs, which may be a fraction, or of steps, as in "500steps".
  static std::optional<Interval> parse(const std::string& text);

  /// Returns the next step at which it is due, or else the run's last.
  [[nodiscard]] std::int64_t next_step(const Position& at) const;
  [[nodiscard]] bool is_due(const Position& at) const;
};

}  // namespace gossip::app
