// Measures how much faster a step is with `--threads` than with one thread.
#include "bench/benchmarks.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"

namespace gossip::bench {

void threads_benchmark(Communicator& world, const Request& request, Table& table) {
  for (const std::string& model : request.models) {
    Workload workload(tensor_sizes(model), world.rank(), Device::cpu(), request.gradients);
    Workload serial_workload(tensor_sizes(model), world.rank(), Device::cpu(), request.gradients);
    table.begin_section({{"model", model}});
    for (const std::string& method : request.methods) {
      workload.reset();
      serial_workload.reset();
      Options options = request.options_for(method);
      options.threads = std::max(2, request.threads);
      Optimizer optimizer(world, workload.parameters(), options);
      Options serial_options = options;
      serial_options.threads = 1;
      Optimizer serial_optimizer(world, serial_workload.parameters(), serial_options);
      const auto [step, serial] = time_in_turns(
          world, request.steps_or(workload.default_steps()), [&] { workload.step(optimizer); },
          [&] { serial_workload.step(serial_optimizer); });
      table.add({{"method", method}, {"threads", static_cast<std::uint64_t>(options.threads)}},
                step, {{"one_thread_ms", serial.median}, {"gain", serial.median / step.median}});
    }
  }
}

}  // namespace gossip::bench
