#include "training/injected_failures.hpp"

#include <gossip/error.hpp>
#include <gossip/random.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <cmath>

namespace gossip::app {
namespace {

constexpr std::uint64_t failure_stream = 0x4641'494C;  // It separates these draws from others.

SimulatedFailure read_failure(const std::string& text, int workers) {
  const std::vector<std::string> parts = split(text, '@');
  const std::optional<std::int64_t> rank = parse_integer(parts.front());
  const std::int64_t step = parse_integer(parts.back()).value_or(0);
  if (parts.size() != 2 || !rank || step < 1) {
    throw InputError(fmt::format(
        "fail must be RANK@STEP, with a step of 1 or more, as in 3@100; or none; not '{}'", text));
  }
  if (*rank < 0 || *rank >= workers) {
    throw InputError(fmt::format(
        "--fail {} names no worker, since the ranks are 0 to {}; change it, raise --workers, or "
        "drop a stored value with --fail none",
        text, workers - 1));
  }
  return {.rank = static_cast<int>(*rank), .step = step};
}

}  // namespace

std::vector<SimulatedFailure> injected_failures(const Settings& settings) {
  const auto workers = static_cast<int>(settings.workers.value_or(1));
  std::vector<SimulatedFailure> failures;
  for (const std::string& list : settings.fail) {
    for (const std::string& text : split(list, ',')) {
      if (text == "none") {
        failures.clear();
      } else {
        failures.push_back(read_failure(text, workers));
      }
    }
  }

  // A resumed run has all its workers again, so each rank needs later failures too.
  constexpr int failures_per_rank = 64;
  constexpr double never = 1e15;
  for (int rank = 0; rank < workers && settings.fail_rate > 0; ++rank) {
    const Random random = Random(settings.seed).fork(failure_stream).fork(rank);
    for (std::int64_t count = 0, step = 0; count < failures_per_rank; ++count) {
      // The number of steps that a worker survives has a geometric distribution.
      const double survived = std::log1p(-random.uniform(count)) / std::log1p(-settings.fail_rate);
      step += 1 + static_cast<std::int64_t>(std::min(survived, never));
      failures.push_back({.rank = rank, .step = step});
    }
  }
  return failures;
}

}  // namespace gossip::app
