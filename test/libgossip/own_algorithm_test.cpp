// This file runs on the CPU and in the GPU suite. It registers algorithms, so it is not part of the
// suites that count the built-in ones.
#include "test/support/checks.hpp"
#include "test/support/dense_rules.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

#include <gossip/edit_tracker.hpp>
#include <gossip/experimental/blocking_exchange.hpp>

#include <mutex>

namespace gossip::test {
namespace {

/// Registers the algorithm of examples/algorithm, and returns options for it.
Options lead(const char* compressor) {
  static std::once_flag once;
  std::call_once(once, gossip_plugin);
  return {.algorithm = "lead:alpha=0.4",
          .topology = "ring",
          .compressor = compressor,
          .consensus_stepsize = 0.6,
          .lr = 0.05,
          .momentum = 0};
}

/// An algorithm whose round is a function.
class Scripted final : public Algorithm {
 public:
  using Round = std::function<void()>;
  using Script = std::function<Round(Context& context)>;

  Scripted(Context& own_context, const Script& script)
      : Algorithm(own_context), round_(script(own_context)) {}

  void communicate(double /*lr*/) override { round_(); }

 private:
  Round round_;
};

/// The script is the algorithm's constructor, and returns its round.
Options scripted(const Scripted::Script& script, Method method = {}) {
  static int count = 0;
  const std::string name = "scripted-" + std::to_string(++count);
  method.make = construct<Scripted>(script);
  register_algorithm({name, "", name, ""}, [method](Spec& /*spec*/) { return method; });
  return {.algorithm = name, .topology = "ring"};
}

dense::Matrix gradients_at(const dense::Matrix& x, const Problem& problem) {
  return dense::to_matrix(problem.a).cwiseProduct(x - dense::to_matrix(problem.b));
}

}  // namespace

TEST_CASE("a registered algorithm follows its paper's recurrence, in any number of buckets") {
  const Problem problem = Problem::random({30, 0, 9}, 5);
  Options options = lead("randk:0.5");
  const Trajectory actual = run_simulated(problem, options, 10);

  using dense::Matrix;
  dense::Run run{problem, options};
  const Matrix w =
      dense::to_matrix(Schedule(make_topology("ring", {5}), make_mixing("auto")).matrix(0));
  const double lr = options.lr;
  Matrix d = 0 * run.x;
  Matrix h = run.x;
  for (; run.round < 10; ++run.round) {
    const Matrix g = gradients_at(run.x, problem);
    const Matrix estimate = h + run.compress(run.x - lr * g - lr * d - h);
    h = 0.6 * h + 0.4 * estimate;
    d += 0.6 / (2 * lr) * (estimate - w * estimate);
    run.x -= lr * (g + d);
    CHECK((dense::to_matrix(actual[run.round + 1]) - run.x).cwiseAbs().maxCoeff() < 2e-5);
  }

  options.buckets = 2;
  options.threads = 2;
  CHECK(largest_gap(run_simulated(problem, options, 10), actual) == 0);
}

TEST_CASE("a registered algorithm has its bits counted, and resumes bitwise") {
  const Problem problem = Problem::random({64}, 4);
  const Options options = lead("int4");
  const ScratchFolder folder;
  simulate(4, [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), options);
    CHECK(optimizer.resolved_options().state_copies == 3);
    for (int step = 0; step < 8; ++step) {
      if (step == 3) optimizer.save(folder.path());
      CHECK(model.step(optimizer).bits_sent == 2 * (4 * 64 + 32));
    }

    QuadraticModel resumed(problem, world.rank());
    Optimizer again(world, resumed.parameters(), options);
    CHECK(again.load(folder.path()).value_or(LoadResult()).exact);
    for (int step = 3; step < 8; ++step) resumed.step(again);
    CHECK(same_bits(resumed.z(), model.z()));
  });
}

TEST_CASE("two rounds in one step equal two steps of one round, with a random compressor") {
  const auto with_rounds = [](int rounds) {
    Options options = scripted(
        [rounds](Context& context) {
          return [&, rounds, exchange = std::make_shared<BlockingExchange>(context)] {
            for (int i = 0; i < rounds; ++i) {
              exchange->run(context.values, context.start_round());
              exchange->add_mixing(context.values, 0.5);
            }
          };
        },
        {.tolerated_loss = Compressor::Loss::heavy});
    options.compressor = "randk:0.5";
    options.lr = 0;
    options.broadcast_parameters = false;
    return run_simulated(Problem::random({700, 9}, 4, true), options, 4 / rounds).back();
  };
  CHECK(largest_gap({with_rounds(2)}, {with_rounds(1)}) == 0);
}

TEST_CASE("a registered algorithm's state is its own, and starts again when the peers change") {
  const Problem problem = Problem::random({20}, 4);
  std::vector<double> counts;
  Options options = scripted([&](Context& context) {
    return [&, m = context.vector("momentum"), count = &context.scalar("step")] {
      context.pass.assign(m, 100 * context.values);
      if (context.plan.worker == 0) counts.push_back(++*count);
    };
  });
  options.topology = "exponential";
  const Trajectory actual = run_simulated(problem, options, 4, {{2, 2}});
  CHECK(counts == std::vector<double>{1, 2, 1, 2});
  CHECK(largest_gap(actual, run_simulated(problem, {.overlap = false, .local_steps = 100}, 4)) ==
        0);
}

TEST_CASE("a registered algorithm sees the clipped gradient, in every bucket") {
  const Problem problem = Problem::random({20, 5}, 1);
  Options options = scripted([](Context& context) {
    return [&] { context.pass.assign(context.values, context.values - context.gradient()); };
  });
  options.lr = 0;
  options.buckets = 2;
  options.clip_norm = 0.25;
  const dense::Matrix start = dense::to_matrix(problem.start);
  const dense::Matrix g = gradients_at(start, problem);
  const dense::Matrix actual = dense::to_matrix(run_simulated(problem, options, 1).back());
  CHECK((actual - (start - 0.25 * g / g.norm())).cwiseAbs().maxCoeff() < 1e-6);
}

TEST_CASE("a registered algorithm sees the gradient and its norm, also on one worker") {
  const Problem problem = Problem::random({20, 5}, 1);
  Options options = scripted(
      [](Context& context) {
        return [&] {
          const double norm = std::sqrt(context.squared_norm(context.gradient()));
          context.pass.assign(context.values, context.values - 1 / norm * context.gradient());
        };
      },
      {.needs_whole_model = true});
  options.lr = 0;
  options.buckets = 2;
  const dense::Matrix start = dense::to_matrix(problem.start);
  const dense::Matrix g = gradients_at(start, problem);
  const dense::Matrix actual = dense::to_matrix(run_simulated(problem, options, 1).back());
  CHECK((actual - (start - g / g.norm())).cwiseAbs().maxCoeff() < 1e-6);

  options.group_size = 2;
  check_refusal("needs the whole model", [&] { check_options(options, 4); });
}

TEST_CASE("a registered algorithm continues after a failure") {
  const Problem problem = Problem::random({20}, 5);
  Options options = lead("int4");
  options.on_failure = "continue";
  simulate(5,
           [&](const Communicator& world) {
             QuadraticModel model(problem, world.rank());
             Optimizer optimizer(world, model.parameters(), options);
             for (int step = 0; step < 80; ++step) model.step(optimizer);
             CHECK(world.size() == 4);
             CHECK(optimizer.consensus_distance() < 1e-4);
           },
           {}, {{.rank = 2, .step = 4}});
}

TEST_CASE(
    "one rank's edit resets a registered algorithm, unless it declares that it has no history") {
  const auto is_reset = [](const Options& options) {
    bool reset = false;
    simulate(2, [&](const Communicator& world) {
      EditTracker tracker(world, options, check_options(options, 2), [] { return 0U; });
      tracker.resume(/*steps=*/5, {});
      if (world.rank() == 1) tracker.record({.writes = 1, .tensors = 1});
      const EditTracker::Repairs repairs = tracker.plan_repairs();
      if (world.rank() == 0) reset = repairs.reset;
    });
    return reset;
  };
  const auto idle = [](Context& /*context*/) { return [] {}; };
  CHECK(is_reset(scripted(idle)));
  Options options = scripted(idle, {.keeps_history = false});
  CHECK_FALSE(is_reset(options));
  options.slowmo = "4:0.5";
  CHECK(is_reset(options));
}

TEST_CASE("a registered algorithm's stated memory follows its Method") {
  constexpr std::size_t elements = 4096;
  const auto stated = [](Method method, const char* compressor) {
    method.tolerated_loss = Compressor::Loss::heavy;
    Options options = scripted(
        [](Context& context) {
          return [&, exchange = std::make_shared<BlockingExchange>(context)] {
            exchange->run(context.values, context.start_round());
          };
        },
        method);
    options.compressor = compressor;
    const Problem problem = Problem::random({elements}, 4);
    MemoryUse memory;
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      const Optimizer optimizer(world, model.parameters(), options);
      if (world.rank() == 0) memory = optimizer.resolved_options().memory;
    });
    return memory;
  };
  constexpr std::size_t copy = elements * sizeof(float);
  // On a ring, there is a second message to send.
  CHECK(stated({.encodes_per_peer = true}, "none").stepping == stated({}, "none").stepping + copy);
  // An uncompressed round holds one message to send, and two to receive.
  const MemoryUse with_copies = stated({.has_own_copies = true}, "sign");
  CHECK(with_copies.restarting >= with_copies.stepping + 5 * copy / 2);
  CHECK(stated({}, "sign").restarting < with_copies.restarting);
}

TEST_CASE("the consensus step size follows its schedule") {
  const auto stepsizes = [](const char* schedule) {
    std::vector<double> seen;
    Options options = scripted(
        [&](Context& context) { return [&] { seen.push_back(context.consensus_stepsize()); }; },
        {.uses_stepsize = true});
    options.consensus_stepsize = 0.5;
    options.consensus_schedule = schedule;
    run_simulated(Problem::random({3}, 1), options, 5);
    return seen;
  };
  const auto check = [&](const char* schedule, const std::vector<double>& expected) {
    CHECK_MESSAGE(largest_difference(stepsizes(schedule), expected) < 1e-12, std::string(schedule));
  };
  check("constant", {0.5, 0.5, 0.5, 0.5, 0.5});
  check("step:3=0.5:5=0", {0.5, 0.5, 0.25, 0.25, 0});
  check("linear:2=0.2:4=1", {0.1, 0.1, 0.3, 0.5, 0.5});
  check("inverse-time:1:power=2", {0.5, 0.5 / 4, 0.5 / 9, 0.5 / 16, 0.5 / 25});

  for (const auto& [schedule, words] : {std::pair{"step", "is not STEP=FACTOR"},
                                        {"step:5=2", "not from 0 to 1"},
                                        {"step:5=1:5=0.5", "must increase"},
                                        {"linear:5=1", "two points"},
                                        {"inverse-time", "above 0"},
                                        {"cosine", "unknown consensus schedule"}}) {
    check_refusal(words, [&, spec = schedule] { check_options({.consensus_schedule = spec}, 2); });
  }
}

TEST_CASE("mistakes in a registered algorithm are refused, and do not change a result silently") {
  const auto refuse = [](const char* words, const Scripted::Script& script) {
    check_refusal(words, [&] { run_simulated(Problem::random({3}, 2), scripted(script), 1); });
  };
  refuse("request it in the constructor",
         [](Context& context) { return [&] { static_cast<void>(context.vector("late")); }; });
  refuse("request it in the constructor", [](Context& context) {
    return [&] { BlockingExchange(context).run(context.values, 0); };
  });
  refuse("twice", [](Context& context) {
    return [a = context.vector("a"), b = context.vector("a")] { CHECK(a != b); };
  });
  refuse("computes", [](Context& context) {
    context.pass.assign(context.values, {});
    return [] {};
  });
  refuse("at most 4 terms", [](Context& context) {
    return [&, z = context.values] { context.pass.assign(z, z + z + z + z + z); };
  });
  refuse("outside a step",
         [](Context& context) { return [g = context.gradient()] { CHECK(g.count == 0); }; });
  refuse("set needs_whole_model",
         [](Context& context) { return [&] { static_cast<void>(context.squared_norm({})); }; });
  refuse("set uses_stepsize",
         [](Context& context) { return [&] { static_cast<void>(context.consensus_stepsize()); }; });

  const auto no_method = [](Spec& /*spec*/) { return Method(); };
  check_refusal("already", [&] { register_algorithm({"sgp", "", "", ""}, no_method); });
  check_refusal("register another", [&] { register_algorithm({"auto", "", "", ""}, no_method); });
  check_refusal("recompile", [&] { register_algorithm({"old", "", "", ""}, no_method, 0); });
  register_algorithm({"unmade", "", "", ""}, no_method);
  check_refusal("has no make", [] { check_options({.algorithm = "unmade"}, 2); });

  Options options = lead("int4");
  options.topology = "exponential";
  check_refusal("symmetric weights", [&] { check_options(options, 4); });
  options.algorithm = "lead:alpha=2";
  check_refusal("the form is lead[:alpha=0.5]", [&] { check_options(options, 4); });
}

}  // namespace gossip::test
