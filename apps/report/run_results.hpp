#pragma once

#include "training/json.hpp"

#include <filesystem>

namespace gossip::app {

/// What a run's folder says, finished or not.
struct RunResults {
  std::filesystem::path folder;
  std::string name;       // under the folder in which it was found
  std::string case_name;  // that a sweep gave it
  std::string status;
  bool is_consensus = false;
  /// As an Identifier describes them.
  Json settings;
  /// With `seconds_to_target` and `bits_per_worker_to_target`, if a target is given and reached.
  Json summary;

  [[nodiscard]] std::optional<double> number(const std::string& key) const {
    const auto found = summary.find(key);
    return found != summary.end() && found->is_number() ? std::optional(found->get<double>())
                                                        : std::nullopt;
  }
};

/// Each folder is a run, or holds some up to four levels down. The target is from 0 to 1.
std::vector<RunResults> gather_runs(const std::vector<std::string>& folders,
                                    std::optional<double> target_accuracy);

/// One row for each run, with its settings and its summary.
std::string to_csv(const std::vector<RunResults>& runs);

}  // namespace gossip::app
