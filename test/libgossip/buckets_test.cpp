// These cases run on the CPU and in the GPU suite. One bucket on the CPU is their reference.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

std::vector<std::size_t> uneven_tensors() { return {0, 600, 0, 33, 513, 1, 70, 0}; }

/// Makes every call that touches the buckets, and returns the parameters and the optimizer's state
/// as they were after each.
Floats life_cycle(const Communicator& world, const Options& options, Device device,
                  const std::filesystem::path& folder) {
  const Problem problem = Problem::random(uneven_tensors(), world.size());
  QuadraticModel model(problem, world.rank(), device);
  Optimizer optimizer(world, model.parameters(), options);
  Floats trace;
  const auto record = [&](const Floats& values) {
    trace.insert(trace.end(), values.begin(), values.end());
  };
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) model.step(optimizer);
    record(model.z());
    for (const Buffer& state : {optimizer.momentum(), optimizer.adam_state().second}) {
      if (state.size() > 0) record(fetch(state));
    }
  };
  train(2);
  optimizer.set_lr_factor(4, 0.5);
  optimizer.set_gradient(1, {});  // This freezes the whole first bucket.
  train(2);
  optimizer.set_gradient(1, model.parameters()[1].gradient);
  optimizer.set_lr(0.05);
  if (options.topology.text() == "exponential") optimizer.set_peers(2);
  optimizer.save(folder);
  train(1);
  CHECK(optimizer.load(folder).value().exact);
  train(3);
  {
    const AveragedScope average = optimizer.averaged();
    record(model.z());
  }
  optimizer.reset_state();
  train(world.rank());
  optimizer.join();
  optimizer.average_parameters();
  train(1);
  return trace;
}

std::string description_with(const std::vector<std::size_t>& sizes, const Options& options) {
  std::string description;
  simulate(1, [&](const Communicator& world) {
    const Problem problem = Problem::random(sizes, 1);
    description = Optimizer(world, QuadraticModel(problem, 0).parameters(), options).describe();
  });
  return description;
}

class FailingCompressor final : public Compressor {
 public:
  [[nodiscard]] std::string name() const override { return "failing"; }
  [[nodiscard]] std::size_t max_bytes(std::size_t /*elements*/) const override { return 4; }
  [[nodiscard]] std::size_t encode(std::span<const float> /*values*/,
                                   std::span<std::byte> /*message*/,
                                   const MessageOrigin& /*origin*/) const override {
    ++calls;
    throw InputError("the encoder has failed");
  }
  void decode_add(std::span<const std::byte> /*message*/, float /*scale*/,
                  std::span<float> /*target*/, const MessageOrigin& /*origin*/) const override {}

  mutable int calls = 0;
};

}  // namespace

TEST_CASE("every synchronous method is bitwise identical with one bucket and with several") {
  int turn = 0;
  for (const Options& options : every_method(4)) {
    ++turn;
    if (!is_synchronous(options) ||
        (!is_full_run() && turn % (default_device.is_cuda() ? 7 : 2) != 0))
      continue;
    const ScratchFolder folder;
    simulate(4, [&](const Communicator& world) {
      Options one = options;
      Options several = options;
      one.buckets = 1;
      // An outer optimizer has fragments instead, so only the devices are compared.
      if (options.outer_optimizer == "none") several.buckets = std::array{2, 3, 64}[turn % 3];
      INFO(label(several));
      CHECK(same_bits(life_cycle(world, several, default_device, folder.path()),
                      life_cycle(world, one, Device::cpu(), folder.path())));
    });
  }
}

TEST_CASE("a bucket adds one header to each message, and no other bits") {
  simulate(2, [](const Communicator& world) {
    const Problem problem = Problem::random({100, 100, 100}, 2);
    QuadraticModel model(problem, world.rank());
    for (const int buckets : {1, 3}) {
      Optimizer optimizer(world, model.parameters(), {.overlap = false, .buckets = buckets});
      CHECK(model.step(optimizer).bits_sent == 300 * 32 + buckets * 64);
    }
  });
}

TEST_CASE("the destructor runs no pass that a failed step has left in a bucket") {
  simulate(1, [](const Communicator& world) {
    const Problem problem = Problem::random({100, 100}, 1);
    QuadraticModel model(problem, 0);
    const auto compressor = std::make_shared<FailingCompressor>();
    Floats after_failure;
    {
      Optimizer optimizer(world, model.parameters(), {.compressor = compressor, .buckets = 2});
      check_refusal("the encoder has failed", [&] { model.step(optimizer); });
      after_failure = model.z();
    }
    CHECK(compressor->calls == 1);
    CHECK(same_bits(model.z(), after_failure));
  });
}

TEST_CASE("the model is cut between tensors, and no bucket is empty") {
  const auto has = [](const std::string& text, const char* words) {
    return text.find(words) != std::string::npos;
  };
  CHECK(has(description_with({10, 10, 10, 10}, {.buckets = 2}), "4 tensors and 2 buckets"));
  CHECK(has(description_with({0, 10, 0, 10, 0}, {.buckets = 64}), "5 tensors and 2 buckets"));
  CHECK(!has(description_with({1000}, {.buckets = 8}), "buckets"));
  CHECK(!has(description_with({10, 10}, {.algorithm = "allreduce", .buckets = 2}), "buckets"));
  for (const int buckets : {0, 65}) {
    check_refusal("buckets must be at least 1 and at most 64",
                  [&] { check_options({.buckets = buckets}, 2); });
  }
}

TEST_CASE("with another number of buckets, a checkpoint resumes from its average model") {
  const ScratchFolder folder;
  simulate(3, [&](const Communicator& world) {
    const Problem problem = Problem::random(uneven_tensors(), 3);
    QuadraticModel model(problem, world.rank());
    Floats average;
    {
      Optimizer saver(world, model.parameters(), {.buckets = 3});
      for (int step = 0; step < 3; ++step) model.step(saver);
      saver.save(folder.path());
      const AveragedScope scope = saver.averaged();
      average = model.z();
    }
    const LoadResult result = Optimizer(world, model.parameters()).load(folder.path()).value();
    CHECK(!result.exact);
    CHECK(result.warnings.at(0).find("buckets 3, and it is 1") != std::string::npos);
    CHECK(same_bits(model.z(), average));
  });
}

}  // namespace gossip::test
