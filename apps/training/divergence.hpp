#pragma once

#include "models/model.hpp"

#include <gossip/optimizer.hpp>

#include <limits>

namespace gossip::app {

/// Decides when one worker's training has diverged, and explains it afterwards.
class DivergenceDetector {
 public:
  /// Collective. The limit follows the largest of the workers' first losses.
  void set_first_loss(Communicator& world, const Score& first);
  /// A checkpoint keeps this, so that a resumed run has the same limit.
  [[nodiscard]] double& first_loss() { return first_loss_; }

  /// Returns true if the loss is NaN or above the limit.
  bool check(const Score& score, std::int64_t step);
  /// Records that `what`, such as "the gradient", held a NaN or an infinity.
  void record_non_finite(std::string_view what, std::int64_t step);

  /// Collective. Names the first sign of divergence on any worker, and the likely remedy.
  std::string explain(Communicator& world, const Choices& choices);

 private:
  void record(std::string sign, std::int64_t step);

  double first_loss_ = 0;
  std::int64_t step_ = std::numeric_limits<std::int64_t>::max();
  std::string sign_;
};

}  // namespace gossip::app
