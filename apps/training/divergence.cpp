#include "training/divergence.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

namespace gossip::app {

double DivergenceDetector::limit() const {
  constexpr double min_limit = 1e3;
  constexpr double max_growth = 100;
  return std::max(min_limit, max_growth * first_loss);
}

bool DivergenceDetector::check(const Score& score, std::int64_t step) {
  if (score.samples == 0) return false;
  if (step <= 1 && first_loss == 0 && std::isfinite(score.loss())) first_loss = score.loss();
  if (score.loss() <= limit()) return false;
  symptoms_.push_back({step, score.loss()});
  return true;
}

void DivergenceDetector::record_non_finite(const char* what, std::int64_t step) {
  symptoms_.push_back({step, NAN, what});
}

bool DivergenceDetector::confirm(Communicator& world) {
  first_loss = world.all_reduce(first_loss, Reduction::max);
  std::erase_if(symptoms_, [&](const Symptom& symptom) { return symptom.loss <= limit(); });
  return world.all_reduce(symptoms_.size()) > 0;
}

std::string DivergenceDetector::describe(const Symptom& symptom) const {
  if (symptom.non_finite != nullptr)
    return fmt::format("{} held a NaN or an infinity", symptom.non_finite);
  return fmt::format("the loss was {:.4g}, where the limit is {:.4g},", std::abs(symptom.loss),
                     limit());
}

std::string DivergenceDetector::explain(Communicator& world,
                                        const ResolvedOptions& resolved) const {
  const std::int64_t own =
      symptoms_.empty() ? std::numeric_limits<std::int64_t>::max() : symptoms_[0].step;
  const std::int64_t step = world.all_reduce(own, Reduction::min);
  const int worker = world.all_reduce(own == step ? world.rank() : world.size(), Reduction::min);
  std::string symptom = symptoms_.empty() ? "" : describe(symptoms_[0]);
  world.broadcast(symptom, worker);
  // A warning that predicted the divergence gives a better remedy than the generic advice.
  const auto predicted = std::ranges::find_if(resolved.warnings, [](const std::string& warning) {
    return warning.find("diverge") != std::string::npos;
  });
  std::string remedy = "lower --lr";
  if (resolved.consensus_stepsize) remedy += " or --consensus-stepsize";
  if (!resolved.outer_optimizer.empty()) remedy += ", or the outer optimizer's :lr or :momentum";
  if (predicted != resolved.warnings.end()) remedy = *predicted;
  return fmt::format("training diverged: {} on worker {} in step {}; {}", symptom, worker, step,
                     remedy);
}

}  // namespace gossip::app
