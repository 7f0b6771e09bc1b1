// How often a step goes through the device's memory, as the emulator counts it. A pass is a read or
// a write of as many bytes as the model has.
#include "test/emulator/traffic.hpp"
#include "libgossip/backend/backend.hpp"
#include "test/cuda/unsynchronised.hpp"
#include "test/support/inputs.hpp"

#include <gossip/cuda.hpp>

#include <fmt/format.h>

namespace gossip::test {
namespace {

using Launches = std::vector<emulator::Traffic>;

struct StepTraffic {
  double passes = 0;
  double launches = 0;
};

/// Reads the first half of each tensor's memory as bfloat16. The values do not affect the traffic.
std::vector<Parameter> as_bfloat16(std::vector<Parameter> parameters) {
  for (Parameter& parameter : parameters) {
    const auto [values, size, device] = std::exchange(parameter.value, {});
    parameter.half_value = {DataType::bfloat16, values, size, device};
    parameter.half_gradient = {DataType::bfloat16, std::exchange(parameter.gradient, {}).data, size,
                               device};
  }
  return parameters;
}

/// Returns the mean over two steady steps, and over the workers.
StepTraffic traffic_of_step(const Options& options, int workers, bool in_bfloat16) {
  // A convolutional network has a few large tensors, with small ones between them.
  const std::vector<std::size_t> sizes{147'456, 128, 128, 65'536, 512, 512};
  constexpr int warm_up_steps = 3;
  constexpr int counted_steps = 2;
  Launches launches;
  simulate(workers, [&](Communicator world) {
    const Unsynchronised trainer(sizes, world.rank(), default_device);
    Optimizer optimizer(
        world, in_bfloat16 ? as_bfloat16(trainer.parameters()) : trainer.parameters(), options);
    const auto between_launches = [&](const auto& action) {
      cuda::synchronize(options.stream);
      world.barrier();
      if (world.rank() == 0) action();
      world.barrier();
    };
    for (int step = 0; step < warm_up_steps + counted_steps; ++step) {
      if (step == warm_up_steps) between_launches(emulator::start_counting_traffic);
      if (!in_bfloat16) trainer.rebind(optimizer, step);
      optimizer.step();
    }
    between_launches([&] { launches = emulator::stop_counting_traffic(); });
  });

  const double steps = workers * counted_steps;
  const double bytes_per_model = sizeof(float) * std::accumulate(sizes.begin(), sizes.end(), 0.0);
  StepTraffic mean{0, static_cast<double>(launches.size()) / steps};
  for (const emulator::Traffic& launch : launches) {
    mean.passes +=
        static_cast<double>(launch.bytes_read + launch.bytes_written) / bytes_per_model / steps;
  }
  return mean;
}

struct Expected {
  const char* algorithm;
  const char* compressor;
  /// The step must make at least these passes, so a smaller count means that accesses were missed.
  double min_passes;
  double max_passes;
  double launches;
};

void check_steps(const char* local_optimizer, int workers, const std::vector<Expected>& methods,
                 bool in_bfloat16 = false) {
  for (const auto& [algorithm, compressor, min_passes, max_passes, launches] : methods) {
    Options options;
    options.algorithm = algorithm;
    options.compressor = compressor;
    options.local_optimizer = local_optimizer;
    if (options.algorithm == "choco") options.consensus_stepsize = 0.1;
    const StepTraffic counted = traffic_of_step(options, workers, in_bfloat16);
    fmt::print("{} workers, {}{}, {}/{}: {:.2f} passes in {} launches\n", workers, local_optimizer,
               in_bfloat16 ? " in bfloat16" : "", algorithm, compressor, counted.passes,
               counted.launches);
    CHECK(counted.passes >= min_passes);
    CHECK(counted.passes <= max_passes);
    CHECK(counted.launches == launches);
  }
}

template <class Work>
Launches launches_of(Backend& backend, const Work& work) {
  backend.wait();
  emulator::start_counting_traffic();
  work();
  backend.wait();
  return emulator::stop_counting_traffic();
}

}  // namespace

TEST_CASE("a local step reads each operand once, and writes each that changes once") {
  check_steps("sgd", 1, {{"sgp", "none", 5, 5.01, 1}});
  check_steps("adamw", 1, {{"sgp", "none", 7, 7.01, 1}});
}

TEST_CASE("clipping reads the gradient once more, and writes nothing") {
  const StepTraffic counted =
      traffic_of_step({.local_optimizer = "adamw", .clip_norm = 1}, 1, false);
  fmt::print("1 workers, adamw with clipping: {:.2f} passes in {} launches\n", counted.passes,
             counted.launches);
  CHECK(counted.passes >= 8);
  CHECK(counted.passes <= 8.01);
}

// Besides the local step, choco reads and writes two public copies, and touches three messages.
TEST_CASE("a step with one peer stays near the minimum traffic that its state allows") {
  check_steps("sgd", 2,
              {{"sgp", "none", 8, 8.01, 1},
               {"sgp", "int8", 5 + 3 * 8.5 / 32, 5.81, 1},
               {"choco", "topk:0.01", 9, 9.5, 10},
               {"choco", "sign", 9 + 3 * 1.0 / 32, 9.5, 2},
               {"choco", "rotated-sign", 9 + 3 * 1.0 / 32, 9.5, 1},
               {"choco", "int2", 9 + 3 * 2.5 / 32, 9.5, 1},
               {"choco", "int4", 9 + 3 * 4.5 / 32, 9.5, 1},
               {"choco", "sign:block=256", 9 + 3 * 1.0 / 32, 9.5, 1},
               {"choco", "qsgd:4:block=256", 9 + 3 * 4.0 / 32, 9.5, 1},
               {"choco", "qsgd:4", 11 + 3 * 4.0 / 32, 11.5, 3}});
}

TEST_CASE("Adam's second moment adds two passes, and time-varying peers add one") {
  check_steps("adamw", 2, {{"choco", "int4", 11.4, 11.5, 1}});
  check_steps("adamw", 4, {{"choco", "int4", 12.4, 12.5, 1}});
}

// The gradient has half the size, and the 16-bit weights are read and written beside their master.
TEST_CASE("bfloat16 weights and gradients add half a pass, and no launch") {
  check_steps("adamw", 1, {{"sgp", "none", 7.5, 7.51, 1}}, /*in_bfloat16=*/true);
  check_steps("adamw", 2, {{"choco", "int4", 11.9, 12, 1}}, /*in_bfloat16=*/true);
}

TEST_CASE("top-k reads its operands at most twice, whatever their values") {
  constexpr std::size_t size = 20'000;
  const auto backend = make_backend(Layout({size}), {default_device});
  const auto codec = backend->make_codec(make_compressor("topk:0.01"));
  Message message;
  backend->prepare_message(message, *codec, {});
  for (const Floats& input : hard_inputs(size)) {
    // With four operands, no launch that reads less than four models can have read them.
    std::vector<Buffer> operands;
    Sum sum;
    for (int t = 0; t < 4; ++t)
      sum = sum + flat(operands.emplace_back(copy_to(default_device, input)));
    const Launches launches = launches_of(*backend, [&] {
      Pass pass;
      pass.encode(message, sum);
      backend->run(pass);
    });
    const auto reads_more_than_a_model = [](const emulator::Traffic& launch) {
      return launch.bytes_read > 3 * size * sizeof(float) / 2;
    };
    CHECK(std::ranges::count_if(launches, reads_more_than_a_model) == 2);
  }
}

TEST_CASE("no thread has more to do in a large tensor than in a small one") {
  const auto longest_thread = [](const char* spec, std::size_t size) {
    const auto backend = make_backend(Layout({size}), {default_device});
    const auto codec = backend->make_codec(make_compressor(spec));
    const Buffer values = copy_to(default_device, gaussian(size, 1));
    Message message;
    backend->prepare_message(message, *codec, {});
    const Launches launches = launches_of(*backend, [&] {
      Pass pass;
      pass.encode(message, flat(values));
      backend->run(pass);
      pass.decode_add(flat(values), 1, message);
      backend->run(pass);
    });
    return std::ranges::max(launches, {}, &emulator::Traffic::longest_thread).longest_thread;
  };
  for (const auto& [spec, large] : {std::pair{"topk:0.5", 1 << 20}, {"sign", 1 << 22}}) {
    INFO(spec);
    CHECK(longest_thread(spec, large) <= 1.25 * static_cast<double>(longest_thread(spec, 1 << 14)));
  }
}

}  // namespace gossip::test
