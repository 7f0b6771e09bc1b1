// A trainer on an emulated GPU and real MPI ranks. Its arguments name scenarios, and it prints
// "passed" for each that went as it should.
#include "finalize_hook.hpp"
#include "test/emulator/emulator.hpp"

#include <gossip/cuda.hpp>
#include <gossip/gossip.hpp>

#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>

namespace {

using gossip::Options;

// A new thread reports this GPU as current before it has a context there.
constexpr gossip::Device gpu = gossip::Device::cuda(0);
constexpr double timeout = 20;

void require(bool condition, const std::string& expectation) {
  if (!condition) throw gossip::Error("expected that " + expectation);
}

struct Trainer {
  explicit Trainer(Options options, std::size_t size = 5000, gossip::Device device = gpu)
      : memory(gossip::Buffer::on(device, (2 * size + 1) * sizeof(float))) {
    float* const data = memory.as<float>().data();
    options.stream = stream.get();
    optimizer = std::make_unique<gossip::Optimizer>(
        world,
        std::vector<gossip::Parameter>{{"z", {data, size, device}, {data + size, size, device}}},
        options);
    found_inf = {data + 2 * size, 1, device};
  }

  /// Leaves the transfers to the progress thread.
  void compute() { world.spend(0.2); }

  // MPI starts before CUDA, so its exit handler runs after CUDA's.
  gossip::Communicator world = gossip::join_world(timeout);
  std::shared_ptr<CUstream_st> stream = gossip::cuda::make_stream();
  gossip::Buffer memory;
  gossip::ConstView found_inf;
  std::unique_ptr<gossip::Optimizer> optimizer;
};

void never_wait_for_backward() {
  const std::vector<Options> methods{
      {},
      {.local_optimizer = "adamw", .clip_norm = 1},
      {.compressor = "topk:0.1", .consensus_stepsize = 0.1, .local_optimizer = "adamw"},
      {.compressor = "fp16", .staleness = 1},
      {.local_steps = 2, .local_optimizer = "adam"},
      {.extrapolate = true},
      {.algorithm = "adpsgd", .topology = "ring"}};
  for (const Options& options : methods) {
    const Trainer trainer(options);
    for (int step = 0; step < 8; ++step) {
      const emulator::LongKernel backward(trainer.stream.get(), timeout / 4);
      step % 4 == 3 ? trainer.optimizer->step() : trainer.optimizer->step_unless(trainer.found_inf);
      require(!backward.has_run(), "step " + std::to_string(step) + " of " +
                                       to_string(trainer.optimizer->resolved_options()) +
                                       " would not wait");
    }
  }
}

void capture_while_a_round_is_in_flight() {
  Trainer trainer({});
  const auto side_stream = gossip::cuda::make_stream();
  for (int step = 0; step < 2; ++step) {
    {
      const emulator::LongKernel backward(trainer.stream.get(), timeout);
      trainer.optimizer->step();
      emulator::begin_capture(side_stream.get());
    }
    if (step == 1) trainer.optimizer->progress();
    trainer.compute();
    require(emulator::end_capture(side_stream.get()), "the capture would be left intact");
  }
  trainer.optimizer->average_parameters();
}

/// The calling thread starts all requests of rank 0, so its progress thread never looks at an
/// event.
void leave_started_requests_to_the_progress_thread() {
  Trainer trainer({});
  trainer.optimizer->consensus_distance();
  if (trainer.world.rank() == 1) trainer.compute();
  trainer.optimizer->step();
  gossip::cuda::synchronize(trainer.stream.get());
  trainer.optimizer->progress();
  trainer.compute();
}

void send_large_chunks() {
  const bool on_cpu = gossip::join_world(timeout).rank() == 1;
  const Trainer trainer({}, 1'200'000, on_cpu ? gossip::Device::cpu() : gpu);
  require(trainer.optimizer->consensus_distance() == 0, "the model would arrive intact");
  require(emulator::largest_mpi_send() == std::size_t{4} << 20, "chunks would have 4 MiB");
}

[[noreturn]] void exit_with_a_round_in_flight(const Options& options) {
  const Trainer trainer(options);
  print_at_finalize("passed\n");
  // Under adpsgd, this leaves a request that the peer has not looked for.
  trainer.optimizer->step();
  const emulator::LongKernel backward(trainer.stream.get(), 0.2);
  trainer.optimizer->step();
  std::exit(0);
}

/// Rank 1 leaves a step early, so the last round of rank 0 can never end.
[[noreturn]] void exit_without_the_peer() {
  Trainer trainer({});
  trainer.world.set_timeout(1);
  if (trainer.world.rank() == 0) trainer.optimizer->step();
  std::exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"no-wait", never_wait_for_backward},
      {"capture", capture_while_a_round_is_in_flight},
      {"context", leave_started_requests_to_the_progress_thread},
      {"large-chunks", send_large_chunks},
      {"exit", [] { exit_with_a_round_in_flight({}); }},
      {"exit-adpsgd",
       [] { exit_with_a_round_in_flight({.algorithm = "adpsgd", .topology = "ring"}); }},
      {"exit-alone", exit_without_the_peer}};
  try {
    for (const char* const name : std::span(argv + 1, argc - 1)) {
      scenarios.at(name)();
      std::cout << "passed\n";
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    gossip::abort_job(1);
  }
}
