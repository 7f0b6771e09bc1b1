#pragma once

#include <gossip/communicator.hpp>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace gossip::bench {

/// Statistics of the step time, in milliseconds.
struct Timing {
  double median = 0;
  double mean = 0;
  double low = 0;  // The 10th and 90th percentiles.
  double high = 0;
};

/// Collective. Returns each statistic's maximum over the workers.
inline Timing summarize(Communicator& world, std::vector<double> seconds) {
  std::sort(seconds.begin(), seconds.end());
  const auto percentile = [&](std::size_t p) { return seconds[seconds.size() * p / 100]; };
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  std::array all{percentile(50), total / static_cast<double>(seconds.size()), percentile(10),
                 percentile(90)};
  world.all_reduce(std::span<double>(all), Reduction::max);
  return {1e3 * all[0], 1e3 * all[1], 1e3 * all[2], 1e3 * all[3]};
}

class Stopwatch {
 public:
  explicit Stopwatch(Communicator& world) : world_(world) {}

  /// Collective. Warms up, and then times calls back to back, so that no work can hide between
  /// them.
  template <class Step>
  void time(int steps, const Step& step) {
    world_.barrier();
    for (int i = 0; i < 2 + steps / 4; ++i) step();
    seconds_.reserve(seconds_.size() + steps);
    double last = world_.now();
    for (int i = 0; i < steps; ++i) {
      step();
      const double now = world_.now();
      seconds_.push_back(now - last);
      last = now;
    }
  }

  /// Collective.
  Timing result() { return summarize(world_, seconds_); }

 private:
  Communicator& world_;
  std::vector<double> seconds_;
};

/// Collective. Times the calls in turns, so that all see the same load on the machine.
template <class... Calls>
std::array<Timing, sizeof...(Calls)> time_in_turns(Communicator& world, int steps,
                                                   const Calls&... calls) {
  const int turns = std::min(steps, 4);
  std::vector<Stopwatch> watches(sizeof...(Calls), Stopwatch(world));
  for (int turn = 0; turn < turns; ++turn) {
    auto watch = watches.begin();
    ((watch++)->time(steps / turns, calls), ...);
  }
  std::array<Timing, sizeof...(Calls)> timings;
  std::ranges::transform(watches, timings.begin(), &Stopwatch::result);
  return timings;
}

}  // namespace gossip::bench
