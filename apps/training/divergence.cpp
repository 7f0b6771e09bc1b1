#include "training/divergence.hpp"

#include <fmt/format.h>

#include <cmath>

namespace gossip::app {
namespace {

constexpr double least_limit = 1e3;
constexpr double most_growth = 100;

}  // namespace

void DivergenceDetector::set_first_loss(Communicator& world, const Score& first) {
  first_loss_ = world.all_reduce(std::isfinite(first.loss()) ? first.loss() : 0, Reduction::max);
}

bool DivergenceDetector::check(const Score& score, std::int64_t step) {
  const double limit = std::max(least_limit, most_growth * first_loss_);
  if (score.samples == 0 || score.loss() <= limit) return false;
  record(
      fmt::format("the loss was {:.4g}, where the limit is {:.4g},", std::abs(score.loss()), limit),
      step);
  return true;
}

void DivergenceDetector::record_non_finite(std::string_view what, std::int64_t step) {
  record(fmt::format("{} held a NaN or an infinity", what), step);
}

void DivergenceDetector::record(std::string sign, std::int64_t step) {
  if (step >= step_) return;
  step_ = step;
  sign_ = std::move(sign);
}

std::string DivergenceDetector::explain(Communicator& world, const Choices& choices) {
  const std::int64_t step = world.all_reduce(step_, Reduction::min);
  const int worker = world.all_reduce(step_ == step ? world.rank() : world.size(), Reduction::min);
  world.broadcast(sign_, worker);
  // A warning that foresaw the divergence knows its cause better than the usual advice does.
  const auto foreseen = std::ranges::find_if(choices.warnings, [](const std::string& warning) {
    return warning.find("diverge") != std::string::npos;
  });
  const std::string remedy = foreseen != choices.warnings.end() ? *foreseen
                             : choices.consensus_stepsize ? "lower --lr or --consensus-stepsize"
                                                          : "lower --lr";
  return fmt::format("training diverged: {} on worker {} in step {}; {}", sign_, worker, step,
                     remedy);
}

}  // namespace gossip::app
