#pragma once

#include "util/json.hpp"

#include <algorithm>
#include <cstdint>

namespace gossip::app {

/// One worker's dynamic loss scale for `--amp fp16`, with the rule of `torch.amp.GradScaler`. The
/// scale halves at each overflow, and doubles after 2000 steps without one.
class LossScaler {
 public:
  [[nodiscard]] double scale() const { return scale_; }
  [[nodiscard]] std::int64_t skipped_steps() const { return skipped_steps_; }

  /// Adapts the scale to a step's gradient. Returns true if the worker should skip that gradient.
  bool update(bool is_finite) {
    constexpr std::int64_t growth_interval = 2000;
    constexpr double largest_scale = 0x1p60;
    if (is_finite) {
      if (++good_steps_ < growth_interval) return false;
      scale_ = std::min(2 * scale_, largest_scale);
      good_steps_ = 0;
      return false;
    }
    // A gradient that overflows without scaling shows divergence, which must not be hidden.
    if (scale_ <= 1) return false;
    scale_ /= 2;
    good_steps_ = 0;
    ++skipped_steps_;
    return true;
  }

  [[nodiscard]] Json save() const {
    return {{"scale", scale_}, {"good_steps", good_steps_}, {"skipped_steps", skipped_steps_}};
  }
  void restore(const Json& saved) {
    scale_ = saved.at("scale");
    good_steps_ = saved.at("good_steps");
    skipped_steps_ = saved.at("skipped_steps");
  }

 private:
  double scale_ = 0x1p16;
  std::int64_t good_steps_ = 0;
  std::int64_t skipped_steps_ = 0;
};

}  // namespace gossip::app
