// How much of a transfer hides behind a computation that takes just as long.
#include "bench/benchmarks.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gossip::bench {
namespace {

/// Keeps the core busy, as a gradient would, and makes no MPI call.
void compute_for(const Communicator& world, double milliseconds) {
  const double end = world.now() + milliseconds / 1e3;
  while (world.now() < end) continue;
}

}  // namespace

void overlap_benchmark(Communicator& world, const Request& request) {
  const int steps = request.steps > 0 ? request.steps : 15;
  nlohmann::ordered_json rows;
  for (const std::string& model : request.models) {
    Workload workload(tensor_sizes(model), world.rank(), request.device_of(world));
    for (const std::string& method :
         request.methods.empty() ? std::vector<std::string>{"sgp"} : request.methods) {
      const auto time_with = [&](bool overlap, double compute) {
        Optimizer optimizer(world, workload.parameters(), options_for(method, overlap));
        Stopwatch watch(world);
        watch.time(steps, [&] {
          compute_for(world, compute);
          workload.next_gradient(optimizer);
          optimizer.step();
        });
        optimizer.average_parameters();  // leaves nothing in flight for the next case
        return watch.result().mean;
      };
      const double transfer = time_with(false, 0);
      const double blocking = time_with(false, transfer);
      const double overlapped = time_with(true, transfer);
      rows.push_back({{"model", model},
                      {"method", method},
                      {"transfer_ms", transfer},
                      {"blocking_ms", blocking},
                      {"overlapped_ms", overlapped}});
      if (world.rank() != 0 || request.json) continue;
      fmt::print(
          "{}, {}: transfer and compute {:.1f} ms each; a blocking step {:.1f} ms; an overlapped "
          "one {:.1f} ms, {:.2f} of that and {:.2f} of the transfer\n",
          model, method, transfer, blocking, overlapped, overlapped / blocking,
          overlapped / transfer);
    }
  }
  if (world.rank() == 0 && request.json) fmt::print("{}\n", rows.dump(2));
}

}  // namespace gossip::bench
