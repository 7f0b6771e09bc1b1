#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {
namespace {

std::vector<std::uint64_t> bits_of_steps(const Options& options, int steps,
                                         const PeerChanges& changes = {}) {
  const Problem problem = Problem::random({1000, 24}, 4);
  std::vector<std::uint64_t> bits;
  simulate(4, [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), options);
    for (int step = 0; step < steps; ++step) {
      if (changes.contains(step)) optimizer.set_peers(changes.at(step));
      const StepResult result = model.step(optimizer);
      optimizer.consensus_distance();  // Its traffic must not count towards a step.
      if (world.rank() == 0) bits.push_back(result.bits_sent);
    }
  });
  return bits;
}

}  // namespace

TEST_CASE("bits_sent counts the actual messages, with headers, once per destination") {
  using Bits = std::vector<std::uint64_t>;
  constexpr std::uint64_t dense = 64 + 32 * 1024;
  constexpr std::uint64_t signs = 64 + (32 + 1024) + (32 + 32);
  Options options;
  // With overlap, the first step also reports round 0, which the constructor sent.
  CHECK(bits_of_steps(options, 2) == Bits{2 * dense, dense});
  options.overlap = false;
  options.topology = "ring";
  CHECK(bits_of_steps(options, 2) == Bits{2 * dense, 2 * dense});

  options.topology = "exponential";
  options.compressor = "sign";
  CHECK(bits_of_steps(options, 4, {{1, 3}}) == Bits{signs, 3 * dense, 3 * signs, 3 * signs});

  options.algorithm = "allreduce";
  options.compressor = "none";
  CHECK(bits_of_steps(options, 1) == Bits{6 * 32 * 256 + 3 * 8});
}

TEST_CASE("a variable-length message counts its actual bytes") {
  simulate(2, [](const Communicator& world) {
    Floats z(100);
    Floats g(100);
    Options options;
    options.compressor = std::make_shared<AboveMean>();
    Optimizer optimizer(world, {{"z", z, g}}, options);
    CHECK(optimizer.step().bits_sent == 64 + 32);
    g[3] = g[50] = g[51] = 1;
    const auto [bits, seconds, flags] = optimizer.step();  // Release 0.1 allowed this binding.
    CHECK((bits == 64 + 32 + 3 * 64 && seconds >= 0 && flags == 0));
  });
}

TEST_CASE("results are bitwise identical for any number of threads") {
  // Three threads have to share the large tensor, under any built-in compressor.
  const Problem problem = Problem::random({7, 0, 400'001, 513, 10'000, 0}, 2);
  for (const SpecOr<Compressor>& compressor :
       std::vector<SpecOr<Compressor>>{"none", "fp16", "topk:0.01", "randk:0.01", "sign", "qsgd:4",
                                       std::make_shared<AboveMean>()}) {
    INFO(compressor.text());
    Options options{.compressor = compressor, .consensus_stepsize = 0.1, .clip_norm = 1};
    const Trajectory expected = run_simulated(problem, options, 3);
    options.threads = 3;
    CHECK((run_simulated(problem, options, 3) == expected));
  }
}

TEST_CASE("a tensor's options and momentum buffer can be changed between steps") {
  simulate(1, [](const Communicator& world) {
    Floats z{1};
    const Floats g{1};
    Optimizer optimizer(world, {{"z", z, g}}, {.lr = 1, .momentum = 0.9});
    optimizer.momentum().as<float>()[0] = 4;
    optimizer.set_parameter_options(0, {.lr_factor = 0.5, .weight_decay = 2, .momentum = 0.25});
    optimizer.step();
    CHECK(z[0] == 1 - 0.5 * (0.25 * 4 + 1 + 2));
    CHECK_THROWS_AS(optimizer.set_parameter_options(1, {}), InputError);

    Optimizer plain(world, {{"z", z, g}}, {.momentum = 0});
    CHECK(plain.momentum().size() == 0);
    CHECK_THROWS_AS(plain.set_parameter_options(0, {.momentum = 0.5}), InputError);
  });
}

TEST_CASE("changing one of a tensor's options leaves the others unchanged") {
  simulate(1, [](const Communicator& world) {
    Floats z{1};
    const Floats g{1};
    Optimizer optimizer(world, {{"z", z, g}}, {.lr = 1, .momentum = 0.9, .weight_decay = 0.1});
    const auto settings = [&] {
      const ParameterOptions current = optimizer.parameter_options(0);
      return std::array{current.lr_factor, current.weight_decay, current.momentum};
    };
    optimizer.set_lr_factor(0, 0.5);
    CHECK(settings() == std::array{0.5, 0.1, 0.9});
    optimizer.set_weight_decay(0, 2);
    CHECK(settings() == std::array{0.5, 2.0, 0.9});
    optimizer.set_momentum(0, 0.25);
    CHECK(settings() == std::array{0.5, 2.0, 0.25});
    optimizer.momentum().as<float>()[0] = 4;
    optimizer.step();
    CHECK(z[0] == 1 - 0.5 * (0.25 * 4 + 1 + 2));
  });
}

TEST_CASE("a batch weight acts as a factor on the gradient, under every method") {
  const Problem problem = Problem::random({40, 3}, 4);
  Problem scaled = problem;
  for (float& a : scaled.a[1]) a *= 2;
  for (const Options& options : every_method(4)) {
    if (!is_synchronous(options) || options.clip_norm > 0) continue;
    const Trajectory expected = run_simulated(scaled, options, 4);
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      if (world.rank() == 1) optimizer.set_batch_weight(2);
      for (int step = 0; step < 4; ++step) model.step(optimizer);
      CHECK_MESSAGE(same_bits(model.z(), expected.back()[world.rank()]), label(options));
    });
  }
}

TEST_CASE("construction copies rank 0's parameters unless told not to") {
  for (const bool broadcast : {true, false}) {
    simulate(3, [&](const Communicator& world) {
      Floats z(5, static_cast<float>(world.rank() + 1));
      Options options;
      options.broadcast_parameters = broadcast;
      const Optimizer optimizer(world, {{"z", z}}, options);
      CHECK(z == Floats(5, static_cast<float>(broadcast ? 1 : world.rank() + 1)));
    });
  }
}

TEST_CASE("weight decay and learning rate are per tensor, and gradients can be rebound") {
  simulate(1, [](const Communicator& world) {
    Floats a{1};
    Floats b{1};
    const Floats one{1};
    const Floats two{2};
    Options options;
    options.lr = 0.25;
    options.momentum = 0;
    options.weight_decay = 1;
    Optimizer optimizer(world, {{"a", a, one}, {"b", b, one, {1}, 0.0, 2.0}}, options);
    optimizer.step();
    CHECK(a[0] == 0.5);
    CHECK(b[0] == 0.5);

    optimizer.set_lr(0.5);
    optimizer.set_gradient(0, {});
    optimizer.set_gradient(1, two);
    b[0] = 10;
    optimizer.step();
    CHECK(a[0] == 0.5);
    CHECK(b[0] == 8);
  });
}

TEST_CASE("under allreduce a missing gradient is zero, and a frozen tensor is unchanged") {
  simulate(4, [](const Communicator& world) {
    Floats frozen{1};
    Floats used{1};
    const Floats gradient{4};
    Options options;
    options.algorithm = "allreduce";
    options.lr = 0.25;
    options.weight_decay = 1;
    Optimizer optimizer(world, {{"frozen", frozen}, {"used", used}}, options);
    if (world.rank() == 2) optimizer.set_gradient(1, gradient);
    optimizer.step();
    CHECK(frozen[0] == 1);
    CHECK(used[0] == 0.5);
  });
}

TEST_CASE("two optimizers on one communicator do not mix up their messages") {
  const Problem problem = Problem::random({100}, 2);
  const Trajectory expected = run_simulated(problem, {}, 3);
  simulate(2, [&](const Communicator& world) {
    std::array models{std::make_unique<QuadraticModel>(problem, world.rank()),
                      std::make_unique<QuadraticModel>(problem, 1 - world.rank())};
    std::array optimizers{Optimizer(world, models[0]->parameters()),
                          Optimizer(world, models[1]->parameters())};
    for (int step = 0; step < 3; ++step) {
      for (const int i : {world.rank(), 1 - world.rank()}) models[i]->step(optimizers[i]);
    }
    CHECK(same_bits(models[0]->z(), expected.back()[world.rank()]));
  });
}

TEST_CASE("the optimizer reports its resolved options") {
  simulate(8, [](const Communicator& world) {
    Floats z(256);
    Options options;
    options.compressor = "topk:0.1";
    const Optimizer optimizer(world, {{"z", z}}, options);
    const ResolvedOptions resolved = optimizer.resolved_options();
    CHECK(resolved.algorithm == "choco");
    CHECK(resolved.mixing == "uniform");
    CHECK(resolved.period == 3);
    CHECK(resolved.state_copies == 1 + 2 * 3);
    CHECK(optimizer.describe().find("7.0 KiB") != std::string::npos);
  });
}

}  // namespace gossip::test
