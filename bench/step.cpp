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

void add_row(Communicator& world, Table& table, Table::Row names, int steps, Workload& workload,
             Optimizer& optimizer, LocalSgd& local) {
  const bool is_on_host = !workload.device().is_cuda();
  const std::optional<int> rewritten =
      is_on_host ? rewritten_vectors(optimizer.resolved_options()) : std::nullopt;
  std::uint64_t bits = 0;
  const auto take_step = [&] { bits = workload.step(optimizer).bits_sent; };
  const auto run_plain_loop = [&] {
    if (is_on_host) local.step_in_plain_loop();
  };
  const auto move_memory = [&] {
    if (rewritten) local.move_memory_in_plain_loop(*rewritten);
  };
  const auto [step, local_sgd, plain, limit] =
      time_in_turns(world, steps, take_step, [&] { local.step(); }, run_plain_loop, move_memory);
  table.add(std::move(names), step,
            {{"local_sgd_ms", local_sgd.median},
             {"ratio", step.median / local_sgd.median},
             {"bits_per_step", bits},
             {"plain_loop_ms", is_on_host ? plain.median : NAN},
             {"limit_ms", rewritten ? limit.median : NAN}});
}

}  // namespace

void step_benchmark(Communicator& world, const Request& request, Table& table) {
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
        add_row(world, table, {{"method", method}, {"overlap", overlap}}, steps, workload,
                optimizer, local);
        if (!request.with_blocking) break;
      }
    }
  }
}

}  // namespace gossip::bench
