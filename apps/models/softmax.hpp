#pragma once

#include "models/model.hpp"

#include <gossip/device.hpp>

#include <cmath>

namespace gossip::app {

/// Scores one sample's logits, and replaces them by `scale` times the gradient of its
/// cross-entropy. Ties go to the lower class.
GOSSIP_HOST_DEVICE inline SampleScore score_logits(float* logits, int classes, int label,
                                                   float scale) {
  const float right = logits[label];
  float largest = right;
  int ahead = std::isnan(right) ? classes + 5 : 0;  // NaN is in nobody's top five
  for (int c = 0; c < classes; ++c) {
    largest = logits[c] > largest ? logits[c] : largest;
    ahead += logits[c] > right || (logits[c] == right && c < label) ? 1 : 0;
  }
  float total = 0;
  for (int c = 0; c < classes; ++c) {
    logits[c] = std::exp(logits[c] - largest);
    total += logits[c];
  }
  for (int c = 0; c < classes; ++c) {
    logits[c] = scale * (logits[c] / total - (c == label ? 1.0F : 0.0F));
  }
  return {std::log(total) + (largest - right), ahead};
}

}  // namespace gossip::app
