// Measures the time of one optimizer step, beside the local SGD pass alone and beside its limit.
#include "bench/benchmarks.hpp"
#include "bench/local_sgd.hpp"

namespace gossip::bench {
namespace {

/// Besides the local step, a method with one peer reads two model-sized vectors. Returns how many
/// of them it rewrites, or nothing if its memory traffic has another form.
std::optional<int> rewritten_vectors(const ResolvedOptions& method) {
  if (!method.overlap || method.peers != 1) return std::nullopt;
  if (method.compressor == "none")
    return method.algorithm == "sgp" ? std::optional(1) : std::nullopt;
  if (method.algorithm != "choco") return std::nullopt;
  return make_compressor(method.compressor)->traits().sparse ? 0 : 2;
}

}  // namespace

void step_benchmark(Communicator& world, const Request& request, Table& table) {
  const bool is_on_host = !request.device_of(world).is_cuda();
  for (const std::string& model : request.models) {
    Workload workload(tensor_sizes(model), world.rank(), request.device_of(world),
                      request.gradients);
    Workload local_workload(tensor_sizes(model), world.rank(), request.device_of(world));
    LocalSgd local(local_workload, request.options_for("sgp"));
    const int steps = request.steps_or(workload.default_steps());
    table.begin_section({{"model", model},
                         {"parameters", workload.elements()},
                         {"tensors", workload.parameters().size()},
                         {"workers", static_cast<std::uint64_t>(world.size())},
                         {"gradients", request.gradients}});

    for (const std::string& method : request.methods) {
      for (const bool overlap : {true, false}) {
        workload.reset();
        Optimizer optimizer(world, workload.parameters(), request.options_for(method, overlap));
        if (optimizer.resolved_options().overlap != overlap) continue;
        const std::optional<int> rewritten = rewritten_vectors(optimizer.resolved_options());
        std::uint64_t bits = 0;
        const auto [step, local_sgd, plain, limit] = time_in_turns(
            world, steps, [&] { bits = workload.step(optimizer).bits_sent; }, [&] { local.step(); },
            [&] {
              if (is_on_host) local.step_in_plain_loop();
            },
            [&] {
              if (is_on_host && rewritten) local.move_memory_in_plain_loop(*rewritten);
            });
        table.add({{"method", method}, {"overlap", overlap}}, step,
                  {{"local_sgd_ms", local_sgd.median},
                   {"ratio", step.median / local_sgd.median},
                   {"bits_per_step", bits},
                   {"plain_loop_ms", is_on_host ? plain.median : NAN},
                   {"limit_ms", is_on_host && rewritten ? limit.median : NAN}});
        if (!request.with_blocking) break;
      }
    }
  }
}

}  // namespace gossip::bench
