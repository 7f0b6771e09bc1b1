// In these cases a trainer edits or loads weights, or changes the learning rate, between steps.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

#include <set>

namespace gossip::test {
namespace {

Problem at_zero(int workers) {
  Problem problem = Problem::random({20, 3}, workers);
  problem.start.assign(workers, Floats(23));
  return problem;
}

Options without_decay(Options options) {
  options.weight_decay = 0;
  return options;
}

}  // namespace

TEST_CASE("an edit of the weights is preserved by the main algorithms, with any options") {
  const Problem problem = at_zero(4);
  const std::set<std::string> main{"sgp", "dpsgd", "choco", "allreduce"};
  for (const Options& options : every_method(4)) {
    if (!main.contains(options.algorithm) || has_outer_step(options)) continue;
    simulate(4, [&](const Communicator& world) {
      INFO(label(options));
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), without_decay(options));
      for (int step = 0; step < 7; ++step) {
        if (step == 2) model.set_z(Floats(23, 10));
        model.step_along(optimizer, Floats(23));
      }
      optimizer.average_parameters();
      CHECK(largest_difference(model.z(), Floats(23, 10)) < 1e-5);
    });
  }
}

TEST_CASE("an edit of the weights is preserved when the push-sum weights are unequal") {
  const Problem problem = at_zero(5);
  for (const char* algorithm : {"sgp", "choco"}) {
    simulate(5, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(),
                          {.algorithm = algorithm,
                           .topology = ArcTopology::irregular(),
                           .consensus_stepsize = 0.4});
      for (int step = 0; step < 150; ++step) {
        if (step == 1) model.set_z(Floats(23, 10));
        model.step_along(optimizer, Floats(23));
      }
      CHECK(largest_difference(model.z(), Floats(23, 10)) < 1e-3);
    });
  }
}

TEST_CASE("loaded weights are preserved after a reset or a broadcast, under every method") {
  const Problem problem = Problem::random({20, 3}, 4);
  const Floats loaded(23, 10);
  for (const bool only_root_loads : {false, true}) {
    for (const Options& options : every_method(4)) {
      // These two compress the weights themselves, so random rounding changes even loaded ones.
      const bool compresses_weights =
          options.algorithm == "ecd" || options.algorithm == "deep-squeeze";
      if (compresses_weights && options.compressor.text() == "qsgd:6") continue;
      simulate(4, [&](const Communicator& world) {
        INFO(label(options));
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(), without_decay(options));
        for (int step = 0; step < 5; ++step) model.step(optimizer);
        if (!only_root_loads || world.rank() == 3) model.set_z(loaded);
        only_root_loads ? optimizer.broadcast_parameters(3) : optimizer.reset_state();
        CHECK(model.z() == loaded);
        for (const std::size_t tensor : {0, 1}) optimizer.set_gradient(tensor, {});
        for (int step = 0; step < 9; ++step) optimizer.step();
        CHECK(largest_difference(model.z(), loaded) < 1e-4);
      });
    }
  }
}

TEST_CASE("a reset keeps each worker's own tensors and momentum, unless they share one model") {
  const Problem problem = Problem::random({20, 3}, 4);
  for (const Options& options : every_method(4)) {
    simulate(4, [&](const Communicator& world) {
      INFO(label(options));
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      for (int step = 0; step < 3; ++step) model.step(optimizer);
      const Floats momentum = fetch(optimizer.momentum());
      model.set_z(Floats(23, static_cast<float>(world.rank())));
      optimizer.reset_state();
      const int sharing = shares_one_model(options) ? 4 : options.group_size;
      const int source = world.rank() / sharing * sharing;
      CHECK(model.z() == Floats(23, static_cast<float>(source)));
      CHECK(fetch(optimizer.momentum()) == momentum);
      optimizer.average_parameters();
      CHECK(largest_difference(model.z(), std::vector(23, (4 - sharing) / 2.0)) < 1e-6);
    });
  }
}

TEST_CASE("local steps do not multiply the learning rate") {
  Problem problem = Problem::random({1}, 16);
  problem.start.assign(16, {1});
  problem.a.assign(16, {1});
  problem.b.assign(16, {0});
  const Options options{.topology = "complete", .local_steps = 8, .lr = 0.2, .momentum = 0};
  const Trajectory trajectory = run_simulated(problem, options, 32);
  for (int step = 0; step <= 32; ++step) {
    CHECK(largest_difference(trajectory[step][5], std::array{std::pow(0.8, step)}) < 1e-6);
  }
}

TEST_CASE("SlowMo and quasi-global momentum stay bounded when the learning rate restarts") {
  Problem problem = Problem::random({1}, 4);
  problem.start.assign(4, {1});
  problem.b = {{0}, {0.2F}, {0.8F}, {1}};
  for (const Options& options : {Options{.slowmo = "4:0.5", .momentum = 0},
                                 Options{.momentum = 0.5, .quasi_global = true}}) {
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      for (int step = 1; step <= 24; ++step) {
        optimizer.set_lr(step % 8 == 4 ? 1e-6 : 0.1);
        model.step(optimizer);
        CHECK_MESSAGE(std::abs(model.z()[0] - 0.5) <= 0.6, label(options));
      }
    });
  }
}

}  // namespace gossip::test
