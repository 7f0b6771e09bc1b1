#include "test/support/checks.hpp"
#include "test/support/reference.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {
namespace {

Options method(const char* algorithm, const char* topology = "ring",
               const char* compressor = "none") {
  Options options;
  options.algorithm = algorithm;
  options.topology = topology;
  options.compressor = compressor;
  return options;
}

/// Returns the worst worker's distance after 2,000 steps on the reference problem.
double distance_to_optimum(Options options) {
  const nlohmann::json given = reference("trajectories.json")["problem"];
  const Problem problem{given["tensor_sizes"], std::vector<Floats>(8, given["start"].get<Floats>()),
                        given["a"], given["b"]};
  std::vector<double> optimum;
  for (std::size_t i = 0; i < problem.start[0].size(); ++i) {
    double a = 0;
    double ab = 0;
    for (int worker = 0; worker < 8; ++worker) {
      a += problem.a[worker][i];
      ab += problem.a[worker][i] * problem.b[worker][i];
    }
    optimum.push_back(ab / a);
  }
  options.lr = 0.05;
  options.momentum = 0;
  options.overlap = false;
  double worst = 0;
  const Trajectory trajectory = run_simulated(problem, options, 2000);
  for (const Floats& z : trajectory.back()) worst = std::max(worst, largest_difference(z, optimum));
  MESSAGE(options.algorithm, " ends ", worst, " from the optimum");
  return worst;
}

}  // namespace

TEST_CASE("the methods for non-IID data reach the optimum, where dpsgd stalls short of it") {
  CHECK(distance_to_optimum(method("d2")) < 1e-4);
  CHECK(distance_to_optimum(method("gradient-tracking")) < 1e-4);
  CHECK(distance_to_optimum(method("relay-sum", "chain")) < 1e-4);
  CHECK(distance_to_optimum(method("dpsgd")) > 0.1);
}

TEST_CASE("under compression motef reaches the optimum, where choco stalls short of it") {
  CHECK(distance_to_optimum(method("motef", "ring", "topk:0.25")) < 1e-4);
  CHECK(distance_to_optimum(method("choco", "ring", "topk:0.25")) > 0.1);
}

TEST_CASE("motef warns if SGD has a momentum too") {
  simulate(2, [](const Communicator& world) {
    const auto warnings = [&](double momentum, const char* local_optimizer) {
      Floats z(4);
      const Options options{.algorithm = "motef",
                            .topology = "ring",
                            .local_optimizer = local_optimizer,
                            .momentum = momentum};
      return Optimizer(world, {{"z", z}}, options).resolved_options().warnings;
    };
    CHECK(warnings(0.9, "sgd").at(0).find("set the momentum to 0") != std::string::npos);
    CHECK(warnings(0, "sgd").empty());
    CHECK(warnings(0.9, "adamw").empty());
  });
}

TEST_CASE("overlap changes no result of motef") {
  const Problem problem = Problem::random({600, 7}, 5);
  Options options = method("motef", "ring", "qsgd:4");
  const Trajectory overlapped = run_simulated(problem, options, 8);
  options.overlap = false;
  CHECK(largest_gap(run_simulated(problem, options, 8), overlapped) == 0);
}

TEST_CASE("Adam, AdamW and clipping give PyTorch's values") {
  const nlohmann::json file = reference("adam.json");
  for (const nlohmann::json& entry : file["cases"]) {
    simulate(1, [&](const Communicator& world) {
      Floats z = file["start"];
      Floats g(z.size());
      Options options;
      options.local_optimizer = entry["local_optimizer"];
      options.lr = entry["lr"];
      options.weight_decay = entry["weight_decay"];
      options.clip_norm = entry["clip_norm"];
      const ConstView second(g.data() + 4, 2);
      Optimizer optimizer(world, {{"a", {z.data(), 4}, {g.data(), 4}}, {"b", {z.data() + 4, 2}}},
                          options);
      for (std::size_t step = 0; step < file["gradients"].size(); ++step) {
        std::ranges::copy(file["gradients"][step].get<Floats>(), g.begin());
        optimizer.set_gradient(1, step % 3 == 0 ? ConstView() : second);
        optimizer.step();
        CHECK(largest_difference(z, entry["parameters"][step].get<Floats>()) < 1e-6);
      }
    });
  }
}

TEST_CASE("workers that share one model stay bitwise identical") {
  for (const Options& options :
       {method("allreduce", "ring", "fp16"), method("allreduce", "ring", "bf16"),
        method("ef-allreduce", "ring", "sign"), method("dgc", "ring", "randk:0.2")}) {
    const Trajectory trajectory = run_simulated(Problem::random({1001, 2}, 5), options, 4);
    for (const Floats& z : trajectory.back()) CHECK(same_bits(z, trajectory.back()[0]));
  }
}

TEST_CASE("the baselines count the bits that they actually send") {
  const auto bits_of = [](const Options& options, int steps = 1) {
    std::uint64_t total = 0;
    simulate(4, [&](Communicator world) {
      Floats z(1024);
      Optimizer optimizer(world, {{"z", z}}, options);
      std::uint64_t bits = 0;
      for (int step = 0; step < steps; ++step) bits += optimizer.step().bits_sent;
      if (bits = world.all_reduce(bits); world.rank() == 0) total = bits;
    });
    return total;
  };
  constexpr std::uint64_t dense = 32 * 1024;
  constexpr std::uint64_t signs = 32 + 1024;
  CHECK(bits_of(method("dcd", "ring", "sign")) == 8 * signs);
  CHECK(bits_of(method("ef-allreduce", "ring", "sign")) == 12 * (64 + signs));
  CHECK(bits_of(method("allreduce", "ring", "bf16")) == 6 * dense / 2 + 12 * 8);
  CHECK(bits_of(method("gradient-tracking")) == 16 * dense);
  CHECK(bits_of(method("relay-sum", "chain")) == 6 * dense);

  Options options = method("d2");
  options.local_steps = 3;
  CHECK(bits_of(options, 8) == 2 * 8 * dense);
  options.slowmo = "4:0.5";
  CHECK(bits_of(options, 8) == 2 * 8 * dense + 2 * (6 * dense + 12 * 8));
  options = method("d2");
  options.group_size = Options::whole_node;
  CHECK(bits_of(options) == 6 * dense + 12 * 8);
}

TEST_CASE("a broadcast gives every worker the root's parameters and state") {
  const Problem problem = Problem::random({20, 3}, 4);
  for (const char* local : {"sgd", "adam"}) {
    for (const int group_size : {1, 2}) {
      simulate(4, [&](Communicator world) {
        Options options = method("sgp");
        options.local_optimizer = local;
        options.group_size = group_size;
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(), options);
        for (int step = 0; step < 3; ++step) model.step(optimizer);
        Floats expected = model.z();
        world.broadcast(std::span(expected), 3);
        optimizer.set_lr(0.01 * world.rank());
        optimizer.broadcast_parameters(3);
        optimizer.broadcast_state(3);
        CHECK(same_bits(model.z(), expected));
        CHECK(optimizer.lr() == 0.03);

        // With the same state and gradient, all workers take the same step.
        const Floats ones(20, 1);
        optimizer.set_gradient(0, ones);
        optimizer.set_gradient(1, {});
        optimizer.step();
        CHECK(optimizer.consensus_distance() < 1e-11);
        check_refusal("the root must be", [&] { optimizer.broadcast_state(4); });
      });
    }
  }
}

TEST_CASE("an invalid combination of options is rejected with the reason") {
  const auto refuse = [](const char* words, Options options, const auto& change,
                         bool mixer = false) {
    change(options);
    check_refusal(words, [&] { check_options(options, 6, mixer); });
  };
  const auto no_change = [](Options&) {};
  refuse("same peers in every round", method("dcd", "exponential"), no_change);
  refuse("symmetric weights", method("d2", "static-exponential"), no_change);
  refuse("symmetric weights", method("motef", "exponential"), no_change);
  refuse("at most 1; the form is", method("motef:lambda=2"), no_change);
  refuse("cannot extrapolate", method("motef"), [](Options& o) { o.extrapolate = true; });
  refuse("needs the gradients", method("motef"), no_change, true);
  refuse("'int8', which compresses", method("choco", "random-matching"), no_change);
  refuse("add :lazy", method("d2"), [](Options& o) { o.mixing = "uniform"; });
  refuse("doubly stochastic", method("gradient-tracking", "star"),
         [](Options& o) { o.mixing = "uniform"; });
  refuse("needs a tree", method("relay-sum"), no_change);
  refuse("common start", method("relay-sum", "tree"),
         [](Options& o) { o.broadcast_parameters = false; });
  refuse("joins 0 and 2", method("adpsgd", "exponential"), no_change);
  refuse("sends all", method("dgc", "ring", "sign"), no_change);
  refuse("SGD's momentum", method("dgc"), [](Options& o) { o.local_optimizer = "adam"; });
  refuse("sends gradients", method("ef-allreduce"), no_change, true);
  refuse("stay apart", method("ef-allreduce"), [](Options& o) { o.local_steps = 2; });
  refuse("defined for 'dpsgd'", method("choco"), [](Options& o) { o.quasi_global = true; });
  for (const char* algorithm : {"auto", "choco"}) {
    refuse("takes no heavy compression", method(algorithm), [](Options& o) {
      o.quasi_global = true;
      o.compressor = "int2";
    });
  }
  refuse("cannot apply stale rounds", method("choco"), [](Options& o) { o.staleness = 1; });
  refuse("at least 0 and at most 16", method("sgp"), [](Options& o) { o.staleness = 17; });
  refuse("'adpsgd' is asynchronous", method("adpsgd"), [](Options& o) { o.slowmo = "4:0.5"; });
  refuse("'adpsgd' is asynchronous", method("adpsgd"), [](Options& o) { o.group_size = 3; });
  refuse("must divide", method("sgp"), [](Options& o) { o.group_size = 4; });
  refuse("TAU:BETA", method("sgp"), [](Options& o) { o.slowmo = "48"; });
  refuse("did you mean 'adamw'", method("sgp"), [](Options& o) { o.local_optimizer = "AdamW"; });
  refuse("no local step", method("sgp"), [](Options& o) { o.clip_norm = 1; }, true);
}

}  // namespace gossip::test
