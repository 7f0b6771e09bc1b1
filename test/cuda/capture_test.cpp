// The optimizer and CUDA graphs. Captures on real ranks are in programs/gpu_host.cpp.
#include "test/cuda/unsynchronised.hpp"
#include "test/emulator/emulator.hpp"
#include "test/support/scratch_file.hpp"

#include <gossip/cuda.hpp>

#include <thread>

namespace gossip::test {
namespace {

std::shared_ptr<CUstream_st> stream_on_gpu() {
  cuda::select(default_device);
  return cuda::make_stream();
}

}  // namespace

TEST_CASE("every call refuses a capturing stream, and changes nothing") {
  const ScratchFolder folder;
  const auto run = [&](const Communicator& world, bool captures) {
    const Unsynchronised trainer({20}, 0, default_device);
    const auto stream = stream_on_gpu();
    const Options options{.local_optimizer = "adam", .stream = stream.get()};
    Optimizer optimizer(world, trainer.parameters(), options);
    optimizer.step();
    const std::vector<std::function<void()>> calls{
        [&] { optimizer.step(); },
        [&] { optimizer.step_unless({trainer.z().as<float>().data(), 1, default_device}); },
        [&] { optimizer.join(); },
        [&] { optimizer.set_peers(1); },
        [&] { static_cast<void>(optimizer.averaged()); },
        [&] { optimizer.average_parameters(); },
        [&] { optimizer.broadcast_parameters(); },
        [&] { optimizer.broadcast_state(); },
        [&] { optimizer.reset_state(); },
        [&] { optimizer.save(folder.path()); },
        [&] { optimizer.load(folder.path()); },
        [&] { values_of(trainer.parameters(), stream.get()); },
        [&] { const Optimizer second(world, trainer.parameters(), options); }};
    if (captures) {
      emulator::begin_capture(stream.get());
      for (const auto& call : calls) check_refusal("CUDA graph is being captured", call);
      CHECK(emulator::end_capture(stream.get()));
    }
    CHECK(optimizer.step().step == 2);
    return fetch(trainer.z(), stream.get());
  };
  simulate(
      1, [&](const Communicator& world) { CHECK(same_bits(run(world, true), run(world, false))); });
}

TEST_CASE("an average that ends during a capture is not trained on") {
  simulate(1, [](const Communicator& world) {
    const Unsynchronised trainer({20}, 0, default_device);
    const auto stream = stream_on_gpu();
    Optimizer optimizer(world, trainer.parameters(), {.stream = stream.get()});
    {
      const AveragedScope average = optimizer.averaged();
      emulator::begin_capture(stream.get());
    }
    CHECK(emulator::end_capture(stream.get()));
    check_refusal<Error>("still hold the average", [&] { return optimizer.step(); });
  });
}

TEST_CASE("the emulator prohibits polling during a capture, unless the thread has opted out") {
  const auto stream = stream_on_gpu();
  const cuda::Event event;
  for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal}) {
    const bool is_allowed = mode != cudaStreamCaptureModeGlobal;
    emulator::begin_capture(stream.get());
    std::thread([&] {
      CHECK(cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess);
      check_refusal<Error>(is_allowed ? "nothing was thrown" : "capturing",
                           [&] { return event.has_fired(); });
    }).join();
    CHECK(emulator::end_capture(stream.get()) == is_allowed);
  }
}

}  // namespace gossip::test
