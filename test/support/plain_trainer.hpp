#pragma once

#include "test/support/outer_rule.hpp"

namespace gossip::test {

/// A single-process trainer in double precision, without gossip. Workers with identical data must
/// match it. It shares no code with the library.
class PlainTrainer {
 public:
  PlainTrainer(const Problem& problem, Options options);

  void step();
  /// Restarts SlowMo or the outer optimizer from the current weights.
  void reset();
  /// Sets their anchor to the current weights, and keeps their velocity.
  void set_anchor() {
    anchor_ = z;
    sent_.clear();
  }

  std::vector<double> z;
  double lr;
  /// There is one flag per tensor.
  std::vector<bool> frozen;

 private:
  /// Returns the direction of element `i`, which is in a tensor that has taken `steps` steps.
  double direction(std::size_t i, double gradient, int steps);
  void take_slow_step();
  void take_outer_step(const OuterRule& outer);

  const Problem& problem_;
  Options options_;
  int steps_ = 0;
  std::vector<int> tensor_steps_;
  std::vector<double> first_moment_;
  std::vector<double> second_moment_;
  // SlowMo's velocity is stored as the update per period.
  std::vector<double> anchor_;
  std::vector<double> velocity_;
  double slow_lr_ = 1;
  std::vector<double> sent_;  // It is empty unless a merge is due.
};

}  // namespace gossip::test
