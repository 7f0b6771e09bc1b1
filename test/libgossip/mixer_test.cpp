#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {

TEST_CASE("a mixer applies the mixing matrix once per call") {
  const Problem problem = Problem::random({9}, 5, true);
  const auto w = Schedule(ArcTopology::irregular(), make_mixing("auto")).matrix(0);
  std::vector<Floats> x = problem.start;
  for (Floats& row : x) row.push_back(1);  // The last column is the push-sum weight.
  for (int round = 0; round < 4; ++round) {
    std::vector<Floats> next(5, Floats(10));
    for (int i = 0; i < 250; ++i) {
      next[i / 50][i % 10] += static_cast<float>(w[i / 50][i / 10 % 5] * x[i / 10 % 5][i % 10]);
    }
    x = next;
  }
  for (const bool overlap : {true, false}) {
    simulate(5, [&](const Communicator& world) {
      Floats z = problem.start[world.rank()];
      Options options;
      options.topology = ArcTopology::irregular();
      options.overlap = overlap;
      options.broadcast_parameters = false;
      Mixer mixer(world, {{"z", z}}, options);
      for (int round = 0; round < 4; ++round) mixer.mix();
      for (int i = 0; i < 9; ++i)
        CHECK(z[i] == doctest::Approx(x[world.rank()][i] / x[world.rank()][9]));
      CHECK(mixer.resolved_options().state_copies == 0);
    });
  }
}

TEST_CASE("a trainer's own updates move the average model exactly, under every method") {
  for (const Options& options : every_method(4)) {
    if (!suits_a_mixer(options) || !keeps_average(options) || has_outer_step(options)) continue;
    simulate(4, [&](const Communicator& world) {
      Floats z(40);
      Mixer mixer(world, {{"z", z}}, options);
      for (int step = 0; step < 10; ++step) {
        for (float& value : z) value += static_cast<float>(world.rank()) / 8;
        mixer.mix();
        const AveragedScope average = mixer.averaged();
        CHECK_MESSAGE(largest_difference(z, std::vector(40, 1.5 / 8 * (step + 1))) < 1e-5,
                      label(options));
      }
    });
  }
}

TEST_CASE("a mixer with a trainer's own SGD matches the optimizer") {
  const Problem problem = Problem::random({15, 15}, 6);
  for (Options options : every_method(6)) {
    if (!suits_a_mixer(options) || !is_synchronous(options)) continue;
    // Here the optimizer rounds the mean gradient, whereas the mixer rounds the mean update.
    if (options.algorithm == "allreduce" && options.compressor.text() != "none") continue;
    options.momentum = options.weight_decay = 0;
    const Trajectory expected = run_simulated(problem, options, 8);
    simulate(6, [&](const Communicator& world) {
      const int rank = world.rank();
      Floats z = problem.start[rank];
      Mixer mixer(world, in_two_tensors(z), options);
      for (int step = 0; step < 8; ++step) {
        for (int i = 0; i < 30; ++i)
          z[i] -= 0.03F * (problem.a[rank][i] * (z[i] - problem.b[rank][i]));
        mixer.mix();
      }
      CHECK_MESSAGE(largest_difference(z, expected.back()[rank]) < 1e-5, label(options));
    });
  }
}

TEST_CASE("workers whose graphs differ get an error instead of hanging") {
  simulate(3, [](const Communicator& world) {
    Floats z(4);
    Options options;
    options.topology = std::make_shared<ArcTopology>(
        3, world.rank() == 0 ? ArcTopology::Arcs{{0, 2}, {2, 1}, {1, 0}}
                             : ArcTopology::Arcs{{0, 1}, {1, 2}, {2, 0}});
    check_refusal("disagree on the edges", [&] { return Mixer(world, {{"z", z}}, options); });
  });
}

}  // namespace gossip::test
