// Measures whether time and memory per parameter stay constant in larger models, and in models with
// many small tensors.
#include "bench/benchmarks.hpp"
#include "bench/process_memory.hpp"
#include "bench/workload.hpp"

#include <malloc.h>

namespace gossip::bench {
namespace {

double allocated_bytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) + share_of_shared_memory();
}

}  // namespace

void scaling_benchmark(Communicator& world, const Request& request, Table& table) {
  const auto workload_of = [&](const std::string& model) {
    return Workload(tensor_sizes(model), world.rank(), request.device_of(world), request.gradients);
  };
  const std::string& first_model = request.models.front();
  Workload first = workload_of(first_model);

  for (const std::string& model :
       std::span(request.models).subspan(request.models.size() > 1 ? 1 : 0)) {
    Workload workload = workload_of(model);
    table.begin_section({{"model", model}, {"against", first_model}});
    const auto elements = static_cast<double>(workload.elements());
    const double larger_by = elements / static_cast<double>(first.elements());

    for (const std::string& method : request.methods) {
      // The first steps allocate the messages and the working memory.
      const auto start = [&](Workload& tensors) {
        tensors.reset();
        world.barrier();
        const double before = allocated_bytes();
        Optimizer optimizer(world, tensors.parameters(), request.options_for(method));
        for (int step = 0; step < 3; ++step) tensors.step(optimizer);
        world.barrier();
        return std::pair(std::move(optimizer), allocated_bytes() - before);
      };
      auto of_first = start(first);
      auto own = start(workload);
      const auto [step, first_step] = time_in_turns(
          world, request.steps_or(workload.default_steps()), [&] { workload.step(own.first); },
          [&] { first.step(of_first.first); });
      table.add({{"method", method}}, step,
                {{"ns_per_parameter", 1e6 * step.median / elements},
                 {"time_ratio", step.median / first_step.median / larger_by},
                 {"host_bytes_per_parameter", own.second / elements},
                 {"memory_ratio", own.second / of_first.second / larger_by}});
      // This leaves nothing in flight, which would otherwise be freed during the next measurement.
      own.first.average_parameters();
      of_first.first.average_parameters();
    }
  }
}

}  // namespace gossip::bench
