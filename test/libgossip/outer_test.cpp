// What is particular to the outer optimizer. The tests of `every_method` cover it too. These cases
// run on the CPU and in the GPU suite.
#include "libgossip/model/bucket.hpp"
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

/// The parameters and the bits sent after each step.
using History = std::vector<std::pair<Floats, std::uint64_t>>;

struct Timing {
  double seconds = 0;
  double total_bits = 0;
  double most_bits_in_a_step = 0;
};

/// Times 48 steps of a second each, on links that carry the model in `model_seconds`.
Timing on_slow_links(const Options& options, double model_seconds = 2) {
  constexpr std::size_t tensor_size = 1000;
  const Problem problem = Problem::random(std::vector(4, tensor_size), 4);
  Timing timing;
  const auto body = [&](Communicator world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), options);
    world.barrier();
    const double start = world.now();
    Timing own;
    for (int step = 0; step < 48; ++step) {
      world.spend(1);
      const auto bits = static_cast<double>(model.step(optimizer).bits_sent);
      own.total_bits += bits;
      own.most_bits_in_a_step = std::max(own.most_bits_in_a_step, bits);
    }
    own.seconds = world.now() - start;
    if (world.rank() == 0) timing = own;
  };
  simulate(4, body, Network{.bits_per_second = 4 * tensor_size * 32 / model_seconds});
  return timing;
}

ResolvedOptions resolved_on(int workers, const Options& options) {
  ResolvedOptions resolved;
  simulate(workers, [&](const Communicator& world) {
    Floats z(2);
    const Mixer mixer(world, in_two_tensors(z), options);
    if (world.rank() == workers - 1) resolved = mixer.resolved_options();
  });
  return resolved;
}

}  // namespace

TEST_CASE("a run that is stopped at any step of an outer period resumes bitwise") {
  const Problem problem = Problem::random({70, 0, 33}, 4);
  int turn = 0;
  for (const Options& options : outer_methods()) {
    if (default_device.is_cuda() && !is_full_run() && ++turn % 3 != 1) continue;
    const int period = options.local_steps;
    const ScratchFolder folder;
    simulate(4, [&](const Communicator& world) {
      // With `stops`, each step of the second period is taken by a new optimizer and a new model.
      const auto train = [&](bool stops) {
        History history;
        std::optional<QuadraticModel> model(std::in_place, problem, world.rank());
        std::optional<Optimizer> optimizer(std::in_place, world, model->parameters(), options);
        for (int step = 0; step < 3 * period; ++step) {
          if (stops && step / period == 1) {
            optimizer->save(folder.path());
            optimizer.reset();
            optimizer.emplace(world, model.emplace(problem, world.rank()).parameters(), options);
            CHECK(optimizer->load(folder.path()).value().exact);
          }
          const std::uint64_t bits = model->step(*optimizer).bits_sent;
          history.emplace_back(model->z(), bits);
        }
        return history;
      };
      const History uninterrupted = train(false);
      CHECK_MESSAGE(train(true) == uninterrupted, label(options));
    });
  }
}

TEST_CASE("at any step of an outer period, the average model is the mean of the tensors") {
  const Problem problem = Problem::random({20, 9}, 4);
  for (const Options& options : outer_methods()) {
    simulate(4, [&](Communicator world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      for (int step = 0; step < 2 * options.local_steps; ++step) {
        model.step(optimizer);
        Floats mean = model.z();
        for (float& value : mean) value /= 4;
        world.all_reduce(std::span(mean));
        const AveragedScope scope = optimizer.averaged();
        CHECK_MESSAGE(largest_difference(model.z(), mean) < 1e-6, label(options));
      }
    });
  }
}

TEST_CASE("once all workers have joined, only a merge that was due moves the model") {
  const Problem problem{{1}, std::vector<Floats>(4, {0}), {}, {}};
  // The outer step after step 3 adds 1.5, and the one after step 7 adds 2.75.
  const std::array expected{1.0, 2.0, 4.5, 5.5, 6.5, 7.5, 11.25, 12.25};
  for (const char* algorithm : {"allreduce", "sgp", "choco", "ef-allreduce"}) {
    for (int steps = 1; steps <= 8; ++steps) {
      simulate(4, [&](const Communicator& world) {
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(),
                            {.algorithm = algorithm,
                             .local_steps = 4,
                             .lr = 1,
                             .momentum = 0,
                             .outer_optimizer = "nesterov:lr=1:momentum=0.5:delay=1"});
        for (int step = 0; step < steps; ++step) model.step_along(optimizer, {-1});
        CHECK(optimizer.join().step > steps + 4);  // So another turn has passed.
        CHECK_MESSAGE(model.z()[0] == doctest::Approx(expected[steps - 1]), algorithm, ", ", steps);
      });
    }
  }
}

TEST_CASE("a Mixer's group takes its outer steps on every slice while a member has joined") {
  simulate(2, [](const Communicator& world) {
    Floats z(4);
    Mixer mixer(world, in_two_tensors(z),
                {.local_steps = 4, .group_size = 2, .outer_optimizer = "nesterov:lr=2:momentum=0"});
    for (int step = 0; world.rank() == 0 && step < 12; ++step) {
      for (float& value : z) value += 1;
      mixer.mix();
    }
    mixer.join();
    CHECK(z == Floats(4, 12));
  });
}

TEST_CASE("ef-allreduce does not repeat an update whose merge was dropped") {
  simulate(2, [](const Communicator& world) {
    Floats z(10);
    Mixer mixer(world, {{"z", z}},
                {.algorithm = "ef-allreduce",
                 .compressor = "topk:0.1",
                 .local_steps = 2,
                 .outer_optimizer = "nesterov:lr=1:momentum=0:delay=1"});
    z.assign(10, 1);
    mixer.mix();
    mixer.average_parameters();
    for (int step = 0; step < 9; ++step) mixer.mix();
    CHECK(z == Floats(10, 1));
  });
}

TEST_CASE("under ef-allreduce, workers that start apart share one model after a merge") {
  const Problem problem = Problem::random({20, 9}, 4, /*distinct_starts=*/true);
  const std::vector<Floats> last = run_simulated(problem,
                                                 {.algorithm = "ef-allreduce",
                                                  .compressor = "topk:0.5",
                                                  .local_steps = 2,
                                                  .broadcast_parameters = false,
                                                  .outer_optimizer = "nesterov"},
                                                 2)
                                       .back();
  for (const Floats& z : last) CHECK(same_bits(z, last[0]));
}

TEST_CASE("a delay hides the transfers, and fragments divide the bits of a step") {
  const auto timed = [](const char* algorithm, const char* outer) {
    return on_slow_links({.algorithm = algorithm, .local_steps = 24, .outer_optimizer = outer});
  };
  // Two rounds take 4 seconds, and the six hops of a ring take 3.
  for (const auto& [algorithm, seconds] : {std::pair{"sgp", 4}, {"choco", 4}, {"allreduce", 3}}) {
    INFO(algorithm);
    const Timing blocking = timed(algorithm, "nesterov");
    CHECK(blocking.seconds == doctest::Approx(48 + 2 * seconds).epsilon(0.002));
    CHECK(timed(algorithm, "nesterov:delay=6").seconds < 48.01);
    const Timing streaming = timed(algorithm, "nesterov:fragments=4");
    CHECK(streaming.total_bits == doctest::Approx(blocking.total_bits).epsilon(0.002));
    CHECK(streaming.most_bits_in_a_step ==
          doctest::Approx(blocking.most_bits_in_a_step / 4).epsilon(0.002));
  }
  CHECK(timed("ef-allreduce", "nesterov:delay=7").seconds < 48.01);
  // This round takes 12 steps, and the flags that queue behind it must not stall one.
  const Options late{
      .topology = "complete", .local_steps = 24, .outer_optimizer = "nesterov:delay=20"};
  CHECK(on_slow_links(late, 4).seconds < 48.01);
}

TEST_CASE("fragments are cut at the boundaries nearest to equal size, and none is empty") {
  const auto cuts = [](const std::vector<std::size_t>& sizes, int count) {
    return cut_evenly(Layout(sizes), count);
  };
  CHECK(cuts({10, 10, 10, 10}, 2) == Cuts{2});
  CHECK(cuts({4, 5, 3, 8}, 2) == Cuts{2});
  CHECK(cuts({100, 1, 1, 1}, 3) == Cuts{1, 2});
  CHECK(cuts({1, 1, 1, 100}, 3) == Cuts{2, 3});
  CHECK(cuts({0, 5, 0, 5, 0}, 3) == Cuts{3});
}

TEST_CASE("the rounds are one period of a time-varying graph, and follow a static one's gap") {
  const auto rounds = [](int workers, const char* topology, const char* algorithm = "sgp") {
    const ResolvedOptions resolved = resolved_on(
        workers, {.algorithm = algorithm, .topology = topology, .outer_optimizer = "nesterov"});
    return Spec("", resolved.outer_optimizer).take_integer("rounds", 1, 99).value();
  };
  CHECK(rounds(8, "exponential") == 3);
  CHECK(rounds(8, "exponential", "allreduce") == 1);
  CHECK(rounds(1, "exponential") == 1);
  CHECK(rounds(8, "complete") == 1);
  CHECK(rounds(8, "random-matching") == 3);
  CHECK(rounds(8, "ring") == 4);  // Its second eigenvalue is 0.805.
  CHECK(rounds(32, "ring") == 8);
}

TEST_CASE("settings under which an outer optimizer trains badly get a warning") {
  const auto warnings = [](int workers, Options options) {
    options.outer_optimizer = "nesterov";
    std::string text;
    for (const std::string& warning : resolved_on(workers, options).warnings) text += warning;
    return text;
  };
  const auto has = [](const std::string& text, const char* words) {
    return text.find(words) != std::string::npos;
  };
  CHECK(warnings(8, {.compressor = "int4", .consensus_stepsize = 1}).empty());
  CHECK(has(warnings(32, {.topology = "ring"}), "mixes too slowly"));
  CHECK(has(warnings(4, {.topology = "random-matching:period=40"}), "takes 40 rounds"));
  CHECK(has(warnings(4, {.compressor = "topk:0.1", .consensus_stepsize = 0.1}), "hardly mix"));
  CHECK(has(warnings(4, {.algorithm = "ef-allreduce", .compressor = "topk:0.1"}), ":momentum=0"));
}

TEST_CASE("what cannot work with an outer optimizer is refused with the reason") {
  const auto refused = [](const std::string& words, const char* outer, Options options = {}) {
    options.outer_optimizer = outer;
    options.local_steps = 6;
    check_refusal(words, [&] { resolved_on(4, options); });
  };
  refused("did you mean 'nesterov'", "nesterow");
  refused("with algorithm 'allreduce'", "diloco");
  refused("lr must be above 0", "nesterov:lr=0");
  refused("momentum must be from 0 to below 1", "nesterov:momentum=1");
  refused("rounds must be auto, or", "nesterov:rounds=0");
  refused("must be from 0 to below 1", "nesterov:alpha=1");
  refused("must be a multiple of 4, not 6", "nesterov:fragments=4");
  refused("which is 3, not 3", "nesterov:fragments=2:delay=3");
  refused("too few for 3 fragments; use at most 2", "nesterov:fragments=3");
  refused("is exact", "nesterov:rounds=2", {.algorithm = "allreduce"});
  refused("is asynchronous", "nesterov", {.algorithm = "adpsgd"});
  refused("masks the momentum", "nesterov", {.algorithm = "dgc"});
  for (const char* algorithm :
       {"dcd", "ecd", "deep-squeeze", "d2", "gradient-tracking", "relay-sum"}) {
    refused("one update per round", "nesterov", {.algorithm = algorithm});
  }
  refused("slowmo is an outer optimizer too", "nesterov", {.slowmo = "6:0.5"});
  refused("has its own momentum", "nesterov", {.quasi_global = true});
  refused("use its :delay", "nesterov", {.staleness = 1});
  refused("use its :delay", "nesterov", {.extrapolate = true});
  refused("use its :fragments", "nesterov", {.buckets = 2});
}

}  // namespace gossip::test
