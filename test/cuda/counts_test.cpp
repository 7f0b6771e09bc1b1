// Counts of launches, copies and synchronisations, which only the emulator can observe.
#include "test/cuda/unsynchronised.hpp"
#include "test/emulator/emulator.hpp"

namespace gossip::test {
namespace {

struct Steady {
  emulator::Counts counts;
  std::uint64_t bits = 0;
};

/// Returns rank 0's counts over four steady-state steps of a two-worker run.
Steady steady_steps(const Options& options, const std::vector<std::size_t>& sizes, bool rebinds) {
  Steady steady;
  simulate(2, [&](const Communicator& world) {
    const Unsynchronised trainer(sizes, world.rank(), default_device);
    Optimizer optimizer(world, trainer.parameters(), options);
    emulator::Counts before;
    std::uint64_t bits = 0;
    for (int step = 0; step < 16; ++step) {
      if (step == 12) before = emulator::counts();
      if (rebinds) trainer.rebind(optimizer, step);
      const StepResult result = optimizer.step();
      if (step >= 12) bits += result.bits_sent;
    }
    const emulator::Counts after = emulator::counts();
    if (world.rank() != 0) return;
    steady = {{after.launches - before.launches, after.bytes_to_host - before.bytes_to_host,
               after.bytes_to_device - before.bytes_to_device,
               after.synchronisations - before.synchronisations},
              bits};
  });
  return steady;
}

}  // namespace

TEST_CASE("a steady step has few launches, moves only messages, and never synchronises") {
  for (const Options& options : main_methods()) {
    if (options.compressor.object()) continue;  // Such a compressor has only host code.
    INFO(label(options));
    const Steady few = steady_steps(options, {3000, 40}, false);
    CHECK(few.counts.synchronisations == 0);
    CHECK(few.counts.launches <= 4 * 17);

    const std::uint64_t header_bytes = options.algorithm == "allreduce" ? 1 : 8;
    CHECK(few.counts.bytes_to_host == few.bits / 8 - 4 * header_bytes);
    CHECK(few.counts.bytes_to_device == few.counts.bytes_to_host);

    // Rebinding the gradients adds their table of pointers, and nothing else.
    constexpr std::size_t tensors = 20;
    const Steady many = steady_steps(options, std::vector<std::size_t>(tensors, 10), true);
    CHECK(many.counts.launches == few.counts.launches);
    CHECK(many.counts.synchronisations == 0);
    CHECK(many.counts.bytes_to_device == many.counts.bytes_to_host + 4 * tensors * sizeof(float*));
  }
}

TEST_CASE("no baseline synchronises, or launches more for more tensors") {
  for (const Options& options : every_method(2)) {
    if (options.compressor.object()) continue;
    INFO(label(options));
    // Equal tensors give both models the same fragments in each slice of a group.
    const Steady few = steady_steps(options, {1520, 1520}, false);
    const Steady many = steady_steps(options, std::vector<std::size_t>(20, 10), true);
    CHECK(few.counts.synchronisations + many.counts.synchronisations == 0);
    if (is_synchronous(options)) CHECK(many.counts.launches == few.counts.launches);
  }
}

TEST_CASE("an overlapped sgp step is one launch") {
  CHECK(steady_steps({}, {3000, 40}, false).counts.launches == 4);
}

TEST_CASE("whichever CUDA call fails, an Error comes out") {
  Options options;
  options.compressor = "topk:0.1";
  options.consensus_stepsize = 0.1;
  std::uint64_t failing_call = 1;
  for (bool all_tried = false; !all_tried; ++failing_call) {
    bool thrown = false;
    try {
      simulate(2, [&](const Communicator& world) {
        const Unsynchronised trainer({20}, world.rank(), default_device);
        if (world.rank() == 0) emulator::fail_call(failing_call);
        Optimizer optimizer(world, trainer.parameters(), options);
        optimizer.step();
        optimizer.step();
        optimizer.average_parameters();
        optimizer.step();  // It reports a failure to free the scratch, which could not be thrown.
        if (world.rank() == 0) all_tried = emulator::fail_call(0);
      });
    } catch (const Error& error) {
      thrown = std::string(error.what()).find("an emulated failure") != std::string::npos;
    }
    CHECK_MESSAGE(thrown != all_tried, "call ", failing_call);
  }
  CHECK(failing_call > 100);
}

TEST_CASE("state that does not fit the device is refused") {
  simulate(8, [](const Communicator& world) {
    const Buffer memory = Buffer::on(default_device, 4);
    Options options;
    options.algorithm = "choco";
    const View huge(memory.as<float>().data(), emulator::memory_bytes / 16, default_device);
    check_refusal("7 copies of the model",
                  [&] { return Optimizer(world, {{"z", huge}}, options); });
  });
}

}  // namespace gossip::test
