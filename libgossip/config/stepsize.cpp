// Chooses the consensus step size γ by trials on a small model, and warns of unstable settings.
#include "compressors/built_in.hpp"
#include "libgossip/config/config.hpp"
#include "libgossip/config/stepsize_trial.hpp"

#include <gossip/analysis.hpp>
#include <gossip/experimental/method.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace gossip {
namespace {

constexpr std::int64_t usual_periods = 300;
constexpr std::int64_t least_periods = 30;
constexpr int candidates = 63;  // Candidate k is 2^(-k/4).

double candidate(int k) { return std::exp2(-k / 4.0); }

/// Returns the work that one trial may take. It is counted, not timed, so that γ is repeatable.
double trial_budget(int workers) { return std::clamp(2e6 * workers, 1.5e8, 1.2e9); }

/// A circulant family that is too costly to try, such as `directed-linear` on a thousand workers,
/// is tried on fewer.
std::shared_ptr<const Schedule> affordable_schedule(const Plan& plan) {
  std::shared_ptr<const Schedule> schedule = plan.schedule;
  const Options& options = plan.options;
  const double budget = trial_budget(plan.workers);
  int workers = plan.workers;
  while (!options.topology.object() && schedule->representative_workers() == 1 && workers >= 32 &&
         least_periods * StepsizeTrial::cost_of_period(*schedule) > budget) {
    workers = workers / 4 * 2;  // Bipartite graphs need an even number.
    const std::optional<int> peers =
        options.peers && *options.peers <= 2 ? options.peers : std::nullopt;
    schedule = std::make_shared<Schedule>(make_topology(options.topology.text(), {workers, peers}),
                                          make_mixing("uniform"));
  }
  return schedule;
}

/// The lengths of trials, in periods.
struct TrialLengths {
  std::int64_t usual = 0;
  std::int64_t longest = 0;
};

/// Returns half the largest candidate at which a trial ends closer to consensus than it began.
std::optional<double> cautious_stepsize(StepsizeTrial& trial, TrialLengths lengths) {
  int unstable = -1;
  int stable = candidates;
  while (unstable + 1 < stable) {
    const int k = (unstable + stable) / 2;
    (trial.run(candidate(k), lengths.usual).last < 1 ? stable : unstable) = k;
  }
  if (stable == candidates) return std::nullopt;

  // The first decay can hide a mode that grows slowly, as on the directed ring. So a longer run,
  // a little above the choice, must still be falling in its second half.
  constexpr int halving = 4;
  constexpr int margin = 2;
  int k = stable + halving;
  for (int lowered = 0; lowered < halving; ++lowered, ++k) {
    const StepsizeTrial::Result result = trial.run(candidate(k - margin), lengths.longest);
    if (result.last < result.halfway) break;
  }
  return candidate(k);
}

/// Returns the largest candidate for which a long run still converges at the next larger one.
/// Trials use small Gaussian tensors. So this narrow margin is safe only for a compressor whose
/// error hardly depends on the size of a tensor or the distribution of its values.
std::optional<double> largest_stepsize(StepsizeTrial& trial, TrialLengths lengths) {
  for (int k = 0; k < candidates; ++k) {
    const StepsizeTrial::Result result = trial.run(candidate(k - 1), lengths.longest);
    if (result.last < std::min(result.halfway, 1.0)) return candidate(k);
  }
  return std::nullopt;
}

/// Returns nothing if no step size is stable.
std::optional<double> find_stepsize(Plan& plan,
                                    const std::shared_ptr<const Compressor>& compressor) {
  const std::shared_ptr<const Schedule> schedule = affordable_schedule(plan);
  const auto affordable = static_cast<std::int64_t>(trial_budget(plan.workers) /
                                                    StepsizeTrial::cost_of_period(*schedule));
  const TrialLengths lengths{std::clamp(affordable, least_periods, usual_periods),
                             std::clamp(affordable, least_periods, 10 * usual_periods)};
  StepsizeTrial trial(*schedule, compressor);
  const std::optional<double> gamma = compressors::is_blockwise(*compressor)
                                          ? largest_stepsize(trial, lengths)
                                          : cautious_stepsize(trial, lengths);
  if (compressor == plan.compressor && trial.has_changed_compressor()) {
    plan.warnings.push_back(fmt::format(
        "compressor '{}' keeps state, which choosing the consensus step size has changed on rank "
        "0; set the consensus step size, have its stability() return a second instance as the "
        "stand-in, or let the library hold the state of a TensorCompressor",
        compressor->name()));
  }
  if (!gamma) return std::nullopt;
  // A public copy is updated once per period, so a longer period than the trial's needs a smaller
  // γ.
  return *gamma * std::min(1.0, static_cast<double>(schedule->representative_rounds()) /
                                    static_cast<double>(plan.schedule->representative_rounds()));
}

/// A user's compressor may keep state, so the trials use a separate instance if possible.
std::shared_ptr<const Compressor> compressor_for_trials(const Plan& plan,
                                                        const Compressor::Stability& hints) {
  if (hints.stand_in) return hints.stand_in;
  const SpecOr<Compressor>& given = plan.options.compressor;
  return given.object() ? given.object() : make_compressor(given.text());
}

void choose_stepsize(Plan& plan, std::size_t largest_tensor) {
  std::optional<double>& gamma = plan.consensus_stepsize = plan.options.consensus_stepsize;
  if (plan.compressor->traits().loss != Compressor::Loss::heavy || plan.workers == 1) {
    gamma = gamma.value_or(1);
    return;
  }
  const Compressor::Stability hints = plan.compressor->stability(largest_tensor);
  const bool limited = hints.directed_limit < 1 && survey(*plan.schedule).directed;
  if (!gamma) {
    const std::optional<double> stable = find_stepsize(plan, compressor_for_trials(plan, hints));
    gamma = std::min(plan.method->largest_stepsize,
                     hints.scale * stable.value_or(candidate(candidates)));
    if (limited && hints.keep_to_limit) gamma = std::min(*gamma, 0.75 * hints.directed_limit);
    if (!stable && !compressors::expands(*plan.compressor, largest_tensor)) {
      plan.warnings.push_back(
          fmt::format("no consensus step size is stable with '{}', whose error may exceed its "
                      "input; use a biased compressor",
                      plan.compressor->name()));
    }
  }
  if (limited && *gamma > hints.directed_limit) {
    plan.warnings.push_back(fmt::format(
        "on a directed schedule '{}' is stable only for a consensus step size up to about "
        "{:.2g}, so a long run at {:.2g} may diverge; use compressor 'rotated-sign' or "
        "'sign:block=32', or topology 'base'",
        plan.compressor->name(), hints.directed_limit, *gamma));
  }
}

/// With staleness S, a slow worker waits for S rounds of its peers' shares, so its weight y falls.
void warn_of_staleness(Plan& plan) {
  const int stale = plan.options.staleness;
  if (stale == 0 || plan.workers == 1) return;
  const double y = 1 / (1 + stale * (1 - survey(*plan.schedule).least_kept_share));
  if (y >= 0.2) return;
  plan.warnings.push_back(fmt::format(
      "with staleness {} a slow worker's push-sum weight may fall to {:.2g}, and its learning rate "
      "is divided by that, so training may diverge; lower the learning rate or the staleness, or "
      "add :lazy to the mixing",
      stale, y));
}

/// Error feedback and public copies converge only if the compression error is below the input.
void warn_of_expansion(Plan& plan, std::size_t largest_tensor) {
  if (!compressors::expands(*plan.compressor, largest_tensor)) return;
  plan.warnings.push_back(fmt::format(
      "the error of compressor '{}' is at least as large as its input, so '{}' is likely to "
      "diverge at any learning rate; drop ':unbiased'",
      plan.compressor->name(), plan.algorithm));
}

void warn_of_two_momenta(Plan& plan) {
  if (!plan.method->has_momentum || plan.adam || plan.options.momentum == 0) return;
  plan.warnings.push_back(fmt::format(
      "'{}' has a momentum of its own, and trains worse with SGD's momentum of {} as well; set "
      "the momentum to 0, and raise the learning rate to make up for it",
      plan.algorithm, plan.options.momentum));
}

}  // namespace

void tune(Plan& plan, std::size_t largest_tensor) {
  if (plan.schedule && !plan.method->ignores_weights) {
    plan.warnings = warnings_about(*plan.schedule);
    warn_of_staleness(plan);
  }
  warn_of_expansion(plan, largest_tensor);
  warn_of_two_momenta(plan);
  if (plan.method->uses_stepsize) choose_stepsize(plan, largest_tensor);
  if (plan.outer) tune_outer_optimizer(plan, *plan.outer);
}

}  // namespace gossip
