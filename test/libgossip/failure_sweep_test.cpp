// These cases fail a worker at each of its communication calls in turn, often with a second failure
// during the recovery. A full run covers every call; otherwise each method gets a sample.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

#include <gossip/edit_tracker.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace gossip::test {
namespace {

constexpr int sweep_workers = 5;

/// One worker of a run with failures.
struct Trainer {
  Trainer(Communicator communicator, const Problem& problem, const Options& options)
      : world(std::move(communicator)),
        model(problem, world.rank()),
        optimizer(world, model.parameters(), options) {}

  /// Adds what a step has told this worker to the log.
  void note(const StepResult& result) {
    CHECK(result.rank == world.rank());
    CHECK(result.workers == world.size());
    log += fmt::format("step {}: {} workers without [{}], flags {}\n", result.step, result.workers,
                       fmt::join(result.failed_ranks, " "), result.flags);
    flags_seen.push_back(result.flags);
  }
  void take_steps(int count) {
    for (int step = 0; step < count; ++step) note(model.step(optimizer));
  }

  Communicator world;
  QuadraticModel model;
  Optimizer optimizer;
  /// It must be the same on all survivors.
  std::string log;
  std::vector<std::uint32_t> flags_seen;
};

struct Survivors {
  std::vector<std::string> logs;
  std::vector<Floats> models;
  /// It is false if the first failure was set for a call after the end of the run.
  bool has_struck = false;
};

using Script = std::function<void(Trainer&)>;

Survivors run_with(const Problem& problem, Options options, const Script& script,
                   const std::vector<SimulatedFailure>& failures) {
  options.on_failure = "continue";
  std::vector<std::string> logs(sweep_workers);
  std::vector<Floats> models(sweep_workers);
  const auto body = [&](const Communicator& world) {
    const int rank = world.rank();
    Trainer trainer(world, problem, options);
    script(trainer);
    logs[rank] = trainer.log;
    models[rank] = trainer.model.z();
  };
  simulate(sweep_workers, body, std::nullopt, failures);
  Survivors survivors{.logs = {}, .models = {}, .has_struck = models[failures[0].rank].empty()};
  for (int rank = 0; rank < sweep_workers; ++rank) {
    if (models[rank].empty()) continue;
    survivors.logs.push_back(logs[rank]);
    survivors.models.push_back(models[rank]);
  }
  return survivors;
}

/// The distance between the calls at which a rank fails.
struct Stride {
  int sampled = 1;
  int full = 1;
};

/// Fails each rank at each `stride`-th call, once alone and once with a second rank soon after, and
/// calls `check` with the survivors.
void sweep(const Problem& problem, const Options& options, const Script& script, Stride stride,
           const std::function<void(const Survivors&)>& check) {
  // The constructor first checks that the workers agree on the option, in at most this many calls.
  constexpr int calls_before_recovery = 25;
  INFO(label(options));
  const Random random(std::hash<std::string>()(label(options)));
  int runs = 0;
  for (int rank = 0; rank < sweep_workers; ++rank) {
    const int step = is_full_run() ? stride.full : stride.sampled;
    for (std::int64_t call = calls_before_recovery + random.below(std::min(step, 150), rank);;
         call += step) {
      std::vector<SimulatedFailure> failures{{.rank = rank, .call = call}};
      const int second =
          (rank + 1 + static_cast<int>(random.below(sweep_workers - 1, call))) % sweep_workers;
      bool has_struck = false;
      for (const bool fails_twice : {false, true}) {
        if (fails_twice)
          failures.push_back({.rank = second, .call = call + random.below(90, ~call)});
        INFO("rank ", rank, " fails at call ", call, ", and rank ", failures.back().rank, " at ",
             failures.back().call);
        const Survivors survivors = run_with(problem, options, script, failures);
        REQUIRE(std::ssize(survivors.models) >= sweep_workers - std::ssize(failures));
        for (const std::string& log : survivors.logs) REQUIRE(log == survivors.logs[0]);
        check(survivors);
        has_struck = has_struck || survivors.has_struck;
        runs += survivors.has_struck ? 1 : 0;
      }
      if (!has_struck) break;
    }
  }
  CHECK(runs > 0);
  if (is_full_run()) MESSAGE(runs, " runs");
}

/// After the first failure, fails another rank at each of 60 calls of the recovery.
void sweep_second_failure(const Problem& problem, const Options& options, const Script& script,
                          SimulatedFailure first, int second_rank,
                          const std::function<void(const Survivors&)>& check) {
  for (std::int64_t call = first.call + 25; call < first.call + 85; ++call) {
    INFO("the second failure is at call ", call);
    const Survivors survivors =
        run_with(problem, options, script, {first, {.rank = second_rank, .call = call}});
    REQUIRE(survivors.models.size() == sweep_workers - 2);
    check(survivors);
  }
}

bool all_reduces_gradients(const Options& options) {
  return options.algorithm == "allreduce" && options.local_steps == 1;
}

double spread_of(const std::vector<Floats>& models) {
  double spread = 0;
  for (const Floats& model : models)
    spread = std::max(spread, largest_difference(model, models[0]));
  return spread;
}

/// Returns the algorithms that most users run, with settings under which they agree quickly.
std::vector<Options> main_continuing_methods() {
  const auto outer = [](const char* algorithm, const char* compressor, const char* spec) {
    return Options{.algorithm = algorithm,
                   .compressor = compressor,
                   .local_steps = 4,
                   .consensus_stepsize = 0.8,
                   .outer_optimizer = spec};
  };
  return {{.algorithm = "allreduce"},
          {.algorithm = "allreduce", .local_optimizer = "adamw"},
          {.algorithm = "ef-allreduce", .buckets = 2},
          {.algorithm = "sgp"},
          {.algorithm = "sgp", .topology = "star", .mixing = "uniform", .overlap = false},
          {.algorithm = "dpsgd", .topology = "ring", .buckets = 2},
          {.algorithm = "choco", .compressor = "int4", .consensus_stepsize = 0.8},
          outer("allreduce", "none", "nesterov:momentum=0.3"),
          outer("allreduce", "none", "nesterov:momentum=0.3:fragments=2:delay=1"),
          outer("choco", "int4", "nesterov:momentum=0.3:fragments=2:delay=1")};
}

}  // namespace

TEST_CASE("after a failure at any call, the survivors' models are finite and come to agree") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  for (const Options& options : main_continuing_methods()) {
    const auto script = [&](Trainer& trainer) {
      trainer.take_steps(8);
      trainer.optimizer.set_lr(0);
      trainer.take_steps(shares_one_model(options) ? 0 : 48);
      // This makes the survivors recover, even if the failure came in the last step.
      trainer.log += fmt::to_string(trainer.optimizer.consensus_distance());
    };
    sweep(problem, options, script, {251}, [&](const Survivors& survivors) {
      CHECK(spread_of(survivors.models) <= (shares_one_model(options) ? 0 : 5e-3));
    });
  }
}

TEST_CASE("every method that accepts continue survives a failure at any call") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  int accepted = 0;
  std::set<std::string> algorithms;
  for (Options options : every_method(sweep_workers)) {
    options.on_failure = "continue";
    const bool is_refused = options.algorithm == "adpsgd" || options.algorithm == "relay-sum";
    REQUIRE(is_accepted(options, sweep_workers) == !is_refused);
    if (is_refused) continue;
    ++accepted;
    const bool is_first_of_its_kind = algorithms.insert(options.algorithm).second;
    const auto script = [](Trainer& trainer) {
      trainer.take_steps(9);
      const AveragedScope average = trainer.optimizer.averaged();
      trainer.log += fmt::to_string(fmt::join(trainer.model.z(), " "));
    };
    sweep(problem, options, script, {397, is_first_of_its_kind ? 1 : 13},
          [&](const Survivors& survivors) {
            // The optimum of each element is a mean of standard normal values.
            for (const Floats& model : survivors.models)
              CHECK(largest_difference(model, Floats(23)) < 6);
            if (shares_one_model(options)) CHECK(spread_of(survivors.models) == 0);
          });
  }
  CHECK(accepted > 90);
}

TEST_CASE("a failure at any call neither drops nor repeats a step, and no mass goes missing") {
  // With one constant gradient, every worker must follow a single process exactly.
  Problem problem = Problem::random({20, 3}, sweep_workers);
  const Floats gradient = gaussian(23, 7);
  constexpr int steps = 12;
  Floats expected = problem.start[0];
  for (std::size_t i = 0; i < expected.size(); ++i) {
    float momentum = 0;
    for (int step = 0; step < steps; ++step)
      expected[i] -= 0.03F * (momentum = 0.9F * momentum + gradient[i]);
  }
  const char* const plain_average = "nesterov:lr=1:momentum=0:fragments=2:delay=1";
  for (const Options& options : std::vector<Options>{
           {.algorithm = "allreduce"},
           {.algorithm = "allreduce", .local_steps = 3},
           {.algorithm = "ef-allreduce"},
           {.algorithm = "sgp"},
           {.algorithm = "sgp", .overlap = false, .buckets = 2},
           {.algorithm = "choco", .compressor = "sign", .consensus_stepsize = 0.3},
           {.algorithm = "allreduce", .local_steps = 4, .outer_optimizer = plain_average},
           {.algorithm = "sgp", .local_steps = 4, .outer_optimizer = plain_average}}) {
    const auto script = [&](Trainer& trainer) {
      for (int step = 0; step < steps; ++step)
        trainer.note(trainer.model.step_along(trainer.optimizer, gradient));
      trainer.log += fmt::to_string(trainer.optimizer.consensus_distance());
    };
    const auto check = [&](const Survivors& survivors) {
      for (const Floats& model : survivors.models)
        CHECK(largest_difference(model, expected) < 1e-5);
    };
    sweep(problem, options, script, {79}, check);
    // In these, the second rank to fail is the only one that has completed the interrupted step.
    if (all_reduces_gradients(options))
      sweep_second_failure(problem, options, script, {.rank = 1, .call = 211}, 3, check);
    if (options.algorithm == "ef-allreduce")
      sweep_second_failure(problem, options, script, {.rank = 1, .call = 342}, 0, check);
  }
}

TEST_CASE("a failure inside any collective leaves the optimizer usable") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  const Floats loaded(23, 2);
  for (const Options& options : main_continuing_methods()) {
    if (options.local_optimizer != "sgd" || options.topology.text() != "exponential") continue;
    const ScratchFolder scratch;
    const auto script = [&](Trainer& trainer) {
      auto& [world, model, optimizer, log, flags_seen] = trainer;
      world.retry_on_failure([&] {
        if (trainer.world.rank() == 0) std::filesystem::remove_all(scratch.path() / "saved");
        trainer.world.barrier();
      });
      trainer.take_steps(3);
      {
        const AveragedScope average = optimizer.averaged();
        log += fmt::format("{} {}", fmt::join(model.z(), " "), average.consensus_distance());
        const int survivors = world.all_reduce(1);
        CHECK(survivors >= world.size());
        optimizer.raise(4);
        CHECK(optimizer.collect_flags() == 4);
      }
      optimizer.save(scratch.path() / "saved", {.shared = {{"key", "value"}}});
      optimizer.set_peers(2);
      trainer.take_steps(2);
      const LoadResult resumed = optimizer.load(scratch.path() / "saved").value();
      CHECK(resumed.step == 3);
      CHECK(resumed.shared.at("key") == "value");
      trainer.take_steps(2);
      optimizer.average_parameters();
      log += fmt::to_string(fmt::join(model.z(), " "));
      trainer.take_steps(1);
      model.set_z(loaded);
      optimizer.reset_state();
      CHECK(model.z() == loaded);
      trainer.take_steps(2);
      log += fmt::to_string(fmt::join(world.all_gather(world.rank()), " "));
      log += fmt::to_string(optimizer.consensus_distance());
    };
    const auto check = [](const Survivors& survivors) {
      CHECK(std::isfinite(spread_of(survivors.models)));
    };
    sweep(problem, options, script, {331, 5}, check);
    // Some of these second failures let only a part of the workers finish the load.
    if (all_reduces_gradients(options))
      sweep_second_failure(problem, options, script, {.rank = 1, .call = 703}, 2, check);
  }
}

TEST_CASE("a broadcast completes after a failure, unless its root has failed") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  const Floats loaded(23, 2);
  const auto script = [&](Trainer& trainer) {
    trainer.take_steps(2);
    const std::optional<int> root = trainer.world.current_rank(3);
    if (!root) return;
    if (trainer.world.rank() == *root) trainer.model.set_z(loaded);
    try {
      trainer.optimizer.broadcast_parameters(*root);
      CHECK(trainer.model.z() == loaded);
    } catch (const PeerError& error) {
      if (error.scope() != Error::Scope::all_workers) throw;
      CHECK_FALSE(trainer.world.current_rank(3));
      trainer.log += error.what();
    }
    trainer.take_steps(2);
  };
  for (const char* algorithm : {"sgp", "allreduce"})
    sweep(problem, {.algorithm = algorithm}, script, {23}, [](const Survivors&) {});
}

TEST_CASE("weights loaded on one rank of a shared model are kept, or their loss is reported") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  const Floats loaded(23, 2);
  const auto script = [&](Trainer& trainer) {
    trainer.take_steps(2);
    const bool loads = trainer.world.initial_rank(trainer.world.rank()) == 2;
    if (loads) trainer.model.set_z(loaded);
    trainer.optimizer.set_lr(0);
    const std::vector<std::string> warnings = trainer.model.step(trainer.optimizer).warnings;
    const bool is_reported = std::ranges::any_of(
        warnings, [](const std::string& text) { return text.ends_with("load them again"); });
    if (loads) CHECK((trainer.model.z() == loaded) != is_reported);
  };
  sweep(problem, {.algorithm = "allreduce"}, script, {7}, [](const Survivors&) {});
}

TEST_CASE("a raised flag arrives once, in the same step, and a join ends, whatever fails") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  const auto script = [](Trainer& trainer) {
    const int rank = trainer.world.initial_rank(trainer.world.rank());
    trainer.take_steps(1);
    trainer.optimizer.raise(1U << rank);
    trainer.take_steps(20);
    const std::string log = trainer.log;
    trainer.take_steps(2 * rank);
    trainer.note(trainer.optimizer.join());
    trainer.log = log;  // The workers have seen different steps.
    trainer.take_steps(1);
    trainer.flags_seen.push_back(trainer.optimizer.collect_flags());
    for (int other = 0; other < trainer.world.size(); ++other) {
      const auto is_its_flag = [flag = 1U << trainer.world.initial_rank(other)](
                                   std::uint32_t flags) { return (flags & flag) != 0; };
      CHECK(std::ranges::count_if(trainer.flags_seen, is_its_flag) == 1);
    }
  };
  sweep(problem, {.algorithm = "sgp"}, script, {41}, [](const Survivors&) {});
  sweep(problem, {.algorithm = "sgp", .local_steps = 6}, script, {23}, [](const Survivors&) {});
}

TEST_CASE("the workers agree on when to repair an edited model, whatever fails") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  const auto script = [](Trainer& trainer) {
    EditTracker tracker(trainer.world, {}, trainer.optimizer.resolved_options(), [] { return 0U; });
    int resets = 0;
    int rebuilds = 0;
    const auto before_step = [&](const EditTracker::Changes& changes) {
      tracker.record(changes);
      if (!tracker.needs_sync()) return;
      const EditTracker::Repairs repairs = tracker.plan_repairs();
      resets += repairs.reset ? 1 : 0;
      rebuilds += repairs.rebuild ? 1 : 0;
    };
    for (int step = 0; step < 24; ++step) {
      before_step({.writes = step == 3 ? 2U : 0U, .tensors = 2, .layout = step == 20});
      tracker.record_step(trainer.model.step(trainer.optimizer));
    }
    trainer.log = fmt::format("{} resets", resets);
    CHECK(resets == 1);
    CHECK(rebuilds == 1);
    for (int step = trainer.world.initial_rank(trainer.world.rank()); step > 0; --step) {
      before_step({});
      tracker.record_step(trainer.model.step(trainer.optimizer));
    }
    before_step({});
    tracker.join([&] { return trainer.optimizer.join(); });
    before_step({});
    trainer.take_steps(1);
  };
  sweep(problem, {.algorithm = "sgp"}, script, {47}, [](const Survivors&) {});
}

TEST_CASE("a second failure at any call of the recovery is survived") {
  const Problem problem = Problem::random({20, 3}, sweep_workers);
  for (const Options& options : main_continuing_methods()) {
    INFO(label(options));
    const auto script = [](Trainer& trainer) {
      trainer.take_steps(4);
      trainer.optimizer.average_parameters();
    };
    // Rank 1 is rank 0 during the recovery, and so has the most to do.
    for (std::int64_t call = 25;; call += is_full_run() ? 1 : 11) {
      INFO("call ", call);
      const Survivors survivors =
          run_with(problem, options, script, {{.rank = 1, .call = call}, {.rank = 0, .step = 2}});
      CHECK(spread_of(survivors.models) == 0);
      for (const std::string& log : survivors.logs) CHECK(log == survivors.logs[0]);
      if (!survivors.has_struck) break;
    }
  }
}

}  // namespace gossip::test
