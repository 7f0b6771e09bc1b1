#pragma once

#include "training/interval.hpp"

#include <gossip/catalogue.hpp>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace gossip::app {

class LrSchedule {
 public:
  /// The factor on the base rate.
  using Shape = std::function<double(const Position&)>;

  /// The warm-up rises from `first_lr`, unless that is above `lr`.
  LrSchedule(std::string_view spec, double lr, Interval warmup, double first_lr = 0);

  [[nodiscard]] double at(const Position& position) const;

 private:
  Shape shape_;
  double lr_;
  Interval warmup_;
  double first_lr_;
};

/// `--lr-scale`, for a worker with that many peers.
double rate_factor(const std::string& scale, int workers, int degree);

std::vector<Listing> known_lr_schedules();

}  // namespace gossip::app
