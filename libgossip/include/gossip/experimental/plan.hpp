#pragma once

#include <gossip/experimental/lifetime.hpp>
#include <gossip/optimizer.hpp>
#include <gossip/options.hpp>
#include <gossip/schedule.hpp>

#include <functional>

namespace gossip {

struct Method;

enum class Role { optimizer, mixer };

struct AdamSettings {
  AdamParameters parameters{};
  /// True for AdamW's decoupled weight decay.
  bool decoupled = false;
};

struct SlowMoSettings {
  std::int64_t period = 0;
  double beta = 0;
};

/// The parts of `Options::outer_optimizer`.
struct OuterSettings {
  double lr = 0.7;
  double momentum = 0.8;
  /// It is unset for "auto", until the planner has chosen.
  std::optional<int> rounds{};
  int fragments = 1;
  int delay = 0;
  std::optional<double> alpha{};
};

/// Returns the factor on the consensus step size in a step, which counts from 1.
using StepsizeFactor = std::function<double(std::int64_t step)>;

/// One worker's options, with every spec built and every "auto" resolved. A node group counts as
/// one worker.
struct Plan {
  Options options;
  Role role = Role::optimizer;
  int workers = 1;
  int worker = 0;
  std::string algorithm{};  // It is the whole spec, such as "motef:lambda=0.5".
  std::shared_ptr<const Method> method{};
  std::shared_ptr<const Schedule> schedule{};  // It is null if the algorithm has no graph.
  std::shared_ptr<const Compressor> compressor{};
  std::optional<AdamSettings> adam{};
  std::optional<SlowMoSettings> slowmo{};
  std::optional<OuterSettings> outer{};
  StepsizeFactor consensus_schedule{};
  bool overlap = false;
  int buckets = 1;

  // The planner fills these in last.
  StateLayout state{};
  MemoryUse memory{};
  std::optional<double> consensus_stepsize{};
  std::vector<std::string> warnings{};
};

inline bool continues_on_failure(const Options& options) {
  return options.on_failure == "continue";
}

/// Returns true if every step leaves all workers with the same model, as under `allreduce`.
bool shares_one_model(const Plan& plan);

}  // namespace gossip
