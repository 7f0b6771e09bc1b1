#include <gossip/analysis.hpp>
#include <gossip/link_failures.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace gossip {
namespace {

void widen(Survey::Range& range, std::size_t value) {
  range.least = std::min(range.least, static_cast<int>(value));
  range.most = std::max(range.most, static_cast<int>(value));
}

bool is_symmetric(const Neighbourhood& local) {
  return std::ranges::equal(local.out, local.in, [](const Share& a, const Share& b) {
    return a.peer == b.peer && std::abs(a.weight - b.weight) < 1e-9;
  });
}

Survey survey_of_rounds(const Schedule& schedule) {
  const int workers = schedule.representative_workers();
  const std::int64_t rounds = schedule.representative_rounds();
  Survey result;
  result.out_degree.least = result.in_degree.least = std::numeric_limits<int>::max();
  Neighbourhood local;
  for (int worker = 0; worker < workers; ++worker) {
    double messages = 0;
    for (std::int64_t round = 0; round < rounds; ++round) {
      schedule.neighbourhood(worker, round, local);
      widen(result.out_degree, local.out.size());
      widen(result.in_degree, local.in.size());
      messages += static_cast<double>(local.out.size());
      result.directed |=
          !std::equal(local.out.begin(), local.out.end(), local.in.begin(), local.in.end(),
                      [](const Share& a, const Share& b) { return a.peer == b.peer; });
      result.doubly_stochastic &= local.row_sums_to_one();
      result.least_kept_share = std::min(result.least_kept_share, local.keep);
      for (const Share& share : local.out)
        result.least_weight = std::min(result.least_weight, share.weight);
    }
    const double mean = messages / static_cast<double>(rounds);
    result.mean_out_degree += mean / workers;
    result.busiest_mean_out_degree = std::max(result.busiest_mean_out_degree, mean);
  }
  return result;
}

}  // namespace

Survey survey(const Schedule& schedule) {
  const std::optional<LinkFailures> failures = link_failures_of(schedule.topology());
  if (!failures || failures->period) return survey_of_rounds(schedule);

  const Schedule intact = schedule.intact();
  Survey result = survey_of_rounds(intact);
  result.out_degree.least = result.in_degree.least = 0;
  result.mean_out_degree *= 1 - failures->probability;
  result.busiest_mean_out_degree *= 1 - failures->probability;
  result.directed |= !schedule.topology().traits().undirected;
  for (int worker = 0; worker < intact.representative_workers(); ++worker)
    result.doubly_stochastic &= !link_failures_change_row_sum(schedule, worker);
  return result;
}

bool link_failures_change_row_sum(const Schedule& schedule, int worker) {
  if (!link_failures_of(schedule.topology())) return false;
  if (!schedule.topology().traits().undirected) return true;
  const Schedule intact = schedule.intact();
  for (std::int64_t round = 0; round < intact.representative_rounds(); ++round) {
    if (!is_symmetric(intact.neighbourhood(worker, round))) return true;
  }
  return false;
}

bool is_static_and_symmetric(const Schedule& schedule) {
  if (schedule.topology().traits().period != 1) return false;
  Neighbourhood local;
  for (int worker = 0; worker < schedule.representative_workers(); ++worker) {
    schedule.neighbourhood(worker, 0, local);
    if (!is_symmetric(local)) return false;
  }
  return true;
}

double least_stationary_weight(const Schedule& schedule) {
  const Survey stats = survey(schedule);
  if (stats.doubly_stochastic) return 1;

  // On a slowly mixing graph the weights may not converge within this budget. They would only
  // spread further.
  constexpr double max_edge_visits = 4e6;
  const int workers = schedule.topology().workers();
  const std::int64_t period = schedule.representative_rounds();
  const double visits = static_cast<double>(period * workers) * (1 + stats.mean_out_degree);
  std::vector<double> y(workers, 1);
  std::vector<double> next(workers);
  Neighbourhood local;
  double least = 1;
  for (int pass = 0; pass < std::max(2.0, max_edge_visits / visits); ++pass) {
    const std::vector<double> before = y;
    least = 1;
    for (std::int64_t round = 0; round < period; ++round) {
      for (int worker = 0; worker < workers; ++worker) {
        schedule.neighbourhood(worker, round, local);
        next[worker] = local.keep * y[worker];
        for (const Share& share : local.in) next[worker] += share.weight * y[share.peer];
        least = std::min(least, next[worker]);
      }
      y.swap(next);
    }
    if (std::equal(y.begin(), y.end(), before.begin(),
                   [](double a, double b) { return std::abs(a - b) < 1e-9; }))
      break;
  }
  return least;
}

std::vector<std::string> warnings_about(const Schedule& schedule) {
  std::vector<std::string> warnings = schedule.notes();
  if (const double y = least_stationary_weight(schedule); y < 0.2) {
    warnings.push_back(fmt::format(
        "a worker's push-sum weight falls to {:.2g} on this graph, and its learning rate is "
        "divided by that, so training may diverge; lower the learning rate, or use {}",
        y,
        link_failures_of(schedule.topology()) ? "an undirected graph, such as 'random-matching'"
                                              : "a graph with more equal degrees"));
  }
  return warnings;
}

}  // namespace gossip
