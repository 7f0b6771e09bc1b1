#pragma once

#include "util/json.hpp"

#include <gossip/communicator.hpp>

namespace gossip::app {

/// The result of `--optimum solve`, with the weight decay that it holds for.
struct SolvedOptimum {
  double weight_decay = 0;
  double value = 0;
  double error_bound = 0;
};

/// The state that a run carries across resumes, besides its model, optimizer and metrics.
struct RunState {
  /// Prints the warning on rank 0, and keeps it for the summary. All workers must pass the same
  /// text.
  void warn(const Communicator& world, const std::string& warning);
  /// Returns true if one of the run's warnings starts with `start`.
  [[nodiscard]] bool has_warned(std::string_view start) const;

  double seconds = 0;              // Only time spent in training counts.
  std::uint64_t earlier_bits = 0;  // Earlier jobs sent these, for any purpose.
  std::int64_t evaluated_step = -1;
  std::optional<double> best_metric;
  std::int64_t best_step = 0;
  /// The step, the workers and the exactness of each resume.
  Json resumes = Json::array();
  /// The step of each failure that the run has continued after, with the workers left and the
  /// initial ranks of those that failed.
  Json failures = Json::array();
  /// The run's warnings so far, such as those about changed settings.
  std::vector<std::string> warnings;
  std::optional<SolvedOptimum> solved_optimum{};
};

}  // namespace gossip::app
