#pragma once

#include "report/run_results.hpp"

namespace gossip::app {

/// Runs that differ only in their seed.
struct Method {
  /// Of each key that differs between methods; empty where its algorithm ignores that.
  std::vector<std::string> values;
  std::vector<const RunResults*> runs;

  /// Of the runs that are done, and have it.
  [[nodiscard]] std::vector<double> numbers(const std::string& key) const;
};

struct Comparison {
  std::vector<std::string> keys;
  std::vector<Method> methods;
  /// What a reader of the table must know.
  std::vector<std::string> notes;

  /// For a legend.
  [[nodiscard]] std::string label(const Method& method, std::string_view without = "") const;
};

/// Of methods that differ only in the keys of `best_over`, it keeps the best.
Comparison compare(const std::vector<RunResults>& runs, const std::vector<std::string>& best_over);

double mean_of(const std::vector<double>& numbers);

}  // namespace gossip::app
