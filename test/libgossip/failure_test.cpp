// In these cases workers fail at given steps, and the others continue.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

Options continuing(Options options) {
  options.on_failure = "continue";
  return options;
}

void simulate_failures(int workers, const std::vector<SimulatedFailure>& failures,
                       const std::function<void(Communicator)>& body) {
  simulate(workers, body, std::nullopt, failures);
}

/// Returns each worker's final parameters, which are empty if it has failed.
std::vector<Floats> final_models(const Problem& problem, const Options& options, int steps,
                                 const std::vector<SimulatedFailure>& failures) {
  std::vector<Floats> models(problem.workers());
  simulate_failures(problem.workers(), failures, [&](const Communicator& world) {
    const int rank = world.rank();
    models[rank] = run_worker(world, problem, continuing(options), steps).back();
  });
  return models;
}

bool any_contains(const std::vector<std::string>& texts, const char* words) {
  return std::ranges::any_of(
      texts, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

}  // namespace

TEST_CASE("without a failure, continue changes no bit under any method") {
  const Problem problem = Problem::random({20, 3}, 4);
  for (const Options& options : every_method(4)) {
    if (!is_accepted(continuing(options), 4) || !is_synchronous(options)) continue;
    INFO(label(options));
    CHECK(run_simulated(problem, continuing(options), 9) == run_simulated(problem, options, 9));
  }
}

TEST_CASE("the step in which a worker fails gives all survivors their new rank and size") {
  const Problem problem = Problem::random({20, 3}, 6);
  const std::vector<SimulatedFailure> failures{
      {.rank = 0, .step = 3}, {.rank = 4, .step = 7}, {.rank = 2, .step = 7}};
  simulate_failures(6, failures, [&](Communicator world) {
    const int initial = world.rank();
    const Communicator odd_or_even = world.split(initial % 2);
    QuadraticModel model(problem, initial);
    Optimizer optimizer(world, model.parameters(), continuing({.local_steps = 20}));
    for (int step = 1; step <= 9; ++step) {
      const StepResult result = model.step(optimizer);
      CHECK(result.step == step);
      CHECK(result.failed_ranks == (step == 3   ? std::vector{0}
                                    : step == 7 ? std::vector{2, 4}
                                                : std::vector<int>()));
      CHECK(result.workers == (step < 3 ? 6 : step < 7 ? 5 : 3));
      CHECK(result.rank == (step < 3 ? initial : step < 7 ? initial - 1 : initial / 2));
      CHECK(any_contains(result.warnings, "ranks 2, 4 failed, and 3 of 6 workers") == (step == 7));
    }
    CHECK(world.all_gather(initial) == std::vector{1, 3, 5});
    CHECK(world.initial_rank(1) == 3);
    CHECK(world.current_rank(5) == 2);
    CHECK_FALSE(world.current_rank(4));
    CHECK(odd_or_even.size() == 3);
  });
}

TEST_CASE("the survivors of a mixer converge to the mean of the values that they had") {
  const Problem problem = Problem::random({20, 3}, 6, /*distinct_starts=*/true);
  for (const Options& options :
       std::vector<Options>{{.algorithm = "sgp", .topology = "ring"},
                            {.algorithm = "sgp", .topology = "star", .mixing = "uniform"},
                            {.algorithm = "choco", .compressor = "int4"}}) {
    INFO(label(options));
    simulate_failures(6, {{.rank = 2, .step = 3}}, [&](Communicator world) {
      QuadraticModel model(problem, world.rank());
      Options own = continuing(options);
      own.broadcast_parameters = false;
      Mixer mixer(world, model.parameters(), own);
      mixer.mix();
      mixer.mix();
      Floats mean = model.z();
      for (int round = 0; round < 150; ++round) mixer.mix();
      world.all_reduce(std::span(mean));
      for (float& value : mean) value /= 5;
      CHECK(largest_difference(model.z(), mean) < 1e-5);
    });
  }
}

TEST_CASE("after a failure, training reaches the optimum of the survivors' objectives") {
  const Problem problem = Problem::random({20, 3}, 5);
  Floats optimum(23);
  for (std::size_t i = 0; i < optimum.size(); ++i) {
    double curvature = 0;
    double pull = 0;
    for (const int worker : {1, 2, 4}) {
      curvature += problem.a[worker][i];
      pull += problem.a[worker][i] * problem.b[worker][i];
    }
    optimum[i] = static_cast<float>(pull / curvature);
  }
  // These converge exactly at a constant learning rate, if their state sums to what it should.
  for (const Options& options : std::vector<Options>{{.algorithm = "allreduce"},
                                                     {.algorithm = "ef-allreduce"},
                                                     {.algorithm = "d2", .topology = "ring"},
                                                     {.algorithm = "gradient-tracking"}}) {
    INFO(label(options));
    const std::vector<Floats> models =
        final_models(problem, options, 400, {{.rank = 0, .step = 20}, {.rank = 3, .step = 41}});
    for (const int worker : {1, 2, 4}) CHECK(largest_difference(models[worker], optimum) < 1e-3);
  }
}

TEST_CASE("an outer optimizer keeps its anchor and momentum through a failure") {
  // With equal data, the number of workers does not matter.
  Problem problem = Problem::random({20, 3}, 4);
  problem.a.assign(4, Floats(problem.a[0]));
  problem.b.assign(4, Floats(problem.b[0]));
  for (const char* algorithm : {"allreduce", "sgp"}) {
    const Options options{.algorithm = algorithm,
                          .local_steps = 6,
                          .local_optimizer = "adamw",
                          .outer_optimizer = "nesterov:fragments=2:delay=1"};
    const Floats undisturbed = run_simulated(problem, options, 24).back()[1];
    CHECK(largest_difference(final_models(problem, options, 24, {{.rank = 0, .step = 10}})[1],
                             undisturbed) < 1e-5);
  }
}

TEST_CASE("a run with failures is bitwise repeatable") {
  const Problem problem = Problem::random({20, 3}, 8);
  const std::vector<SimulatedFailure> failures{{.rank = 0, .call = 200}, {.rank = 5, .call = 260}};
  const Options options{.topology = "ring", .compressor = "int4"};
  const std::vector<Floats> first = final_models(problem, options, 40, failures);
  CHECK(std::ranges::count(first, Floats()) == 2);
  for (int run = 0; run < 5; ++run) CHECK(final_models(problem, options, 40, failures) == first);
}

TEST_CASE("a graph that the new size does not allow falls back, and returns when it is allowed") {
  const Problem problem = Problem::random({20, 3}, 8);
  const std::vector<SimulatedFailure> failures{{.rank = 7, .step = 2},
                                               {.rank = 0, .step = 3},
                                               {.rank = 1, .step = 3},
                                               {.rank = 2, .step = 3}};
  struct Case {
    Options options;
    const char* fallback = "";
  };
  for (const Case& each : {Case{{.topology = "hypercube"}, "exponential"},
                           Case{{.algorithm = "d2", .topology = "torus:2x4"}, "ring"},
                           Case{{.topology = make_topology("ring", {8})}, "exponential"}}) {
    simulate_failures(8, failures, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), continuing(each.options));
      model.step(optimizer);
      CHECK(any_contains(model.step(optimizer).warnings, "the 7 remaining workers fall back"));
      CHECK(optimizer.resolved_options().topology == each.fallback);
      model.step(optimizer);
      if (each.options.topology.text() == "hypercube")
        CHECK(optimizer.resolved_options().topology == "hypercube");
    });
  }
}

TEST_CASE("after a failure, a number of peers falls back only if all workers could have had it") {
  const Problem problem = Problem::random({20, 3}, 4);
  simulate_failures(4, {{.rank = 3, .step = 1}}, [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), continuing({.topology = "complete"}));
    model.step(optimizer);
    CHECK(any_contains(optimizer.prepare_peers(3).warnings, "with its default peers"));
    optimizer.set_peers(3);
    CHECK(optimizer.resolved_options().peers == 2);
    check_refusal("peers", [&] { optimizer.set_peers(9); });
    CHECK(model.step(optimizer).workers == 3);
  });
}

TEST_CASE("the step size is chosen again for the workers that are left") {
  const Problem problem = Problem::random({20, 3}, 3);
  const Options options = continuing({.topology = "ring", .compressor = "topk:0.1"});
  std::optional<double> for_two;
  simulate(2, [&](const Communicator& world) {
    const QuadraticModel model(problem, world.rank());
    const Optimizer optimizer(world, model.parameters(), options);
    if (world.rank() == 0) for_two = optimizer.resolved_options().consensus_stepsize;
  });
  simulate_failures(3, {{.rank = 0, .step = 1}}, [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), options);
    CHECK(optimizer.resolved_options().consensus_stepsize != for_two);
    model.step(optimizer);
    CHECK(optimizer.resolved_options().consensus_stepsize == for_two);
  });
}

TEST_CASE("below min_workers a step throws, and the survivors can still save") {
  const Problem problem = Problem::random({20, 3}, 4);
  const ScratchFolder folder;
  simulate_failures(
      4, {{.rank = 0, .step = 2}, {.rank = 2, .step = 4}}, [&](const Communicator& world) {
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(),
                            {.on_failure = "continue", .min_workers = 3});
        for (int step = 0; step < 4; ++step) model.step(optimizer);
        const Floats before = model.z();
        check_refusal<TooFewWorkers>("only 2 workers are left", [&] { model.step(optimizer); });
        CHECK(model.z() == before);
        optimizer.save(folder.path());
      });
  simulate(4, [&](const Communicator& world) {
    const QuadraticModel model(problem, world.rank());
    const LoadResult resumed = Optimizer(world, model.parameters()).load(folder.path()).value();
    CHECK(resumed.step == 4);
    CHECK(resumed.workers == 2);
  });
}

TEST_CASE("one survivor trains on alone, and two optimizers both report a failure") {
  const Problem problem = Problem::random({20, 3}, 2);
  simulate_failures(2, {{.rank = 0, .step = 2}}, [&](const Communicator& world) {
    QuadraticModel generator(problem, world.rank());
    QuadraticModel critic(problem, world.rank());
    Optimizer first(world, generator.parameters(), continuing({.algorithm = "allreduce"}));
    Optimizer second(world, critic.parameters(), continuing({.compressor = "int4"}));
    for (int step = 1; step <= 300; ++step) {
      CHECK(generator.step(first).failed_ranks.size() == (step == 2 ? 1 : 0));
      CHECK(critic.step(second).failed_ranks.size() == (step == 2 ? 1 : 0));
    }
    CHECK(largest_difference(generator.z(), problem.b[1]) < 1e-4);
  });
}

TEST_CASE("a failure ends a job that was not told to continue, or that has no worker left") {
  const Problem problem = Problem::random({20, 3}, 2);
  const auto train = [&](const Options& options, const std::vector<SimulatedFailure>& failures) {
    simulate_failures(2, failures,
                      [&](const Communicator& world) { run_worker(world, problem, options, 5); });
  };
  check_refusal<PeerError>("worker 1 has failed; set on_failure",
                           [&] { train({}, {{.rank = 1, .step = 2}}); });
  check_refusal<PeerError>("all simulated workers have failed", [&] {
    train(continuing({}), {{.rank = 1, .step = 2}, {.rank = 0, .step = 4}});
  });
  check_refusal("from 0 to 1, not 2", [&] { train({}, {{.rank = 2, .step = 1}}); });
  check_refusal("either a step or a call", [&] { train({}, {{.rank = 1}}); });
}

TEST_CASE("what cannot continue after a failure is refused") {
  check_refusal("did you mean 'continue'", [] { check_options({.on_failure = "contnue"}, 4); });
  check_refusal("holds a slice", [] { check_options(continuing({.group_size = 2}), 4); });
  check_refusal("min_workers is 5", [] { check_options({.min_workers = 5}, 4); });
  const Problem problem = Problem::random({20, 3}, 4);
  simulate_failures(4, {{.rank = 3, .step = 1}}, [&](Communicator world) {
    QuadraticModel model(problem, world.rank());
    const Communicator half = world.split(world.rank() / 2);
    check_refusal("needs all workers",
                  [&] { Optimizer(half, model.parameters(), continuing({})); });
    Optimizer stops(world, model.parameters());
    Optimizer continues(world, model.parameters(), continuing({}));
    check_refusal("outside retry_on_failure",
                  [&] { world.retry_on_failure([&] { model.step(continues); }); });
    model.step(continues);
    check_refusal<PeerError>("has on_failure 'stop'", [&] { model.step(stops); });
  });
}

}  // namespace gossip::test
