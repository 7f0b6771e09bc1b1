#pragma once

#include "training/position.hpp"

#include <chrono>
#include <optional>
#include <string>

namespace gossip::app {

/// `--checkpoint-every`.
class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(const std::string& text);

  [[nodiscard]] bool is_off() const { return !each_epoch_ && steps_ == 0 && !seconds_; }
  /// The next step after which one is due, whatever the clock says.
  [[nodiscard]] std::int64_t next_step(const Position& at) const;

  /// True once, when the duration has passed on this machine's clock.
  bool rings();
  void restart_clock();

 private:
  using Clock = std::chrono::steady_clock;

  bool each_epoch_ = false;
  bool automatic_ = false;
  std::int64_t steps_ = 0;
  std::optional<double> seconds_;
  std::optional<Clock::time_point> since_ = Clock::now();
};

}  // namespace gossip::app
