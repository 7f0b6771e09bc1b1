#pragma once

#include "test/support/runs.hpp"

namespace gossip::test {

/// One process that trains without gossip, in double precision. Workers with identical data must
/// follow it. It shares no code with the library.
class PlainTrainer {
 public:
  PlainTrainer(const Problem& problem, Options options);

  void step();
  /// Restarts slow momentum from the present weights.
  void reset();
  /// Makes the present weights slow momentum's anchor, and keeps its velocity.
  void set_anchor() { anchor_ = z; }

  std::vector<double> z;
  double lr;
  /// For each tensor.
  std::vector<bool> frozen;

 private:
  /// Returns the direction of element `i`, which is in a tensor that has taken `steps` steps.
  double direction(std::size_t i, double gradient, int steps);
  void take_slow_step();

  const Problem& problem_;
  Options options_;
  int steps_ = 0;
  std::vector<int> tensor_steps_;
  std::vector<double> first_;
  std::vector<double> second_;
  // Slow momentum, as a move per period.
  std::vector<double> anchor_;
  std::vector<double> move_;
  double slow_lr_ = 1;
};

}  // namespace gossip::test
