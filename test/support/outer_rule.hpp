#pragma once

#include "test/support/runs.hpp"

#include <gossip/spec.hpp>

#include <numeric>

namespace gossip::test {

/// The outer optimizer's settings and turns, as the independent trainers read them from the manual.
struct OuterRule {
  OuterRule(const Options& options, const Problem& problem) {
    Spec spec("outer optimizer", options.outer_optimizer);
    lr = spec.take_number("lr").value_or(0.7);
    momentum = spec.take_number("momentum").value_or(0.8);
    rounds = spec.take_integer("rounds", 1, 99);
    fragments = static_cast<int>(spec.take_integer("fragments", 1, 2).value_or(1));
    delay = static_cast<int>(spec.take_integer("delay", 0, 99).value_or(0));
    alpha = spec.take_number("alpha");
    turn = options.local_steps / fragments;

    const std::size_t total = problem.start[0].size();
    starts = {0, total};
    if (fragments == 1) return;
    std::vector<std::size_t> ends(problem.tensor_sizes.size());
    std::partial_sum(problem.tensor_sizes.begin(), problem.tensor_sizes.end(), ends.begin());
    const auto larger_part = [&](std::size_t end) { return std::max(end, total - end); };
    starts = {0, std::ranges::min(ends, {}, larger_part), total};
  }

  /// Returns the fragment that is merged after that step, if any.
  [[nodiscard]] std::optional<int> fragment_at(int step) const {
    return step % turn == 0 ? std::optional((step / turn - 1) % fragments) : std::nullopt;
  }

  double lr;
  double momentum;
  std::optional<std::size_t> rounds;
  int fragments;
  int delay;
  std::optional<double> alpha;
  int turn;
  /// Each fragment's first element, and then the size of the model.
  std::vector<std::size_t> starts;
};

}  // namespace gossip::test
