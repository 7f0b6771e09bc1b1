#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace gossip::app {

/// What rank 0 prints: a bar that redraws itself on a terminal, and plain lines in a log.
class Progress {
 public:
  explicit Progress(std::int64_t total_steps, std::int64_t first_step = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Cheap enough for every step; it prints only now and then.
  void show_step(std::int64_t steps_done, const char* measure, double value);
  /// A line that stays.
  void print(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  void erase_bar();

  std::int64_t total_steps_;
  std::int64_t first_step_;
  bool on_terminal_;
  bool bar_shown_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

/// "12.3 Gbit".
std::string format_bits(double bits);

}  // namespace gossip::app
