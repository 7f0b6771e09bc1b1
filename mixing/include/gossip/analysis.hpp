#pragma once

#include <gossip/schedule.hpp>

#include <cstdint>
#include <optional>

namespace gossip {

/// What one look at every worker, in every phase, shows. Edges of weight 0 do not count.
struct Survey {
  struct Range {
    int least = 0;
    int most = 0;
  };

  /// Messages in a round.
  Range out_degree;
  Range in_degree;
  double mean_out_degree = 0;
  /// Of the worker that sends most, over a period.
  double busiest_mean_out_degree = 0;
  /// In some round a message has none going the other way.
  bool directed = false;
  bool doubly_stochastic = true;
  double least_kept_share = 1;
  double least_weight = 1;
};

Survey survey(const Schedule& schedule);

struct Spectrum {
  /// `1 - r^(1/period)`, where r is the second largest modulus among the eigenvalues of the product
  /// of a period's matrices.
  double gap = 1;
  /// The rounds after which every worker has the average to 1e-12, if within the first period.
  std::optional<std::int64_t> rounds_to_exact_average;
};

/// Dense analysis goes up to this many workers; circulant schedules need none.
constexpr int max_dense_workers = 2048;

/// None if the schedule has no period, or is too large.
std::optional<Spectrum> spectrum(const Schedule& schedule);

/// Whether W is the same in every round, and symmetric.
bool is_static_and_symmetric(const Schedule& schedule);

/// Of such a W. Where it is too large for a dense analysis, a lower bound.
double least_eigenvalue(const Schedule& schedule);

/// The least push-sum weight y that any worker has once the weights have settled.
double least_stationary_weight(const Schedule& schedule);

/// The schedule's notes, and what may make training on it diverge.
std::vector<std::string> warnings_about(const Schedule& schedule);

}  // namespace gossip
