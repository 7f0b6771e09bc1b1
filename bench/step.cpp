// The time of one optimizer step, as a multiple of the local SGD pass alone.
#include "bench/benchmarks.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"
#include "libgossip/tensors.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gossip::bench {
namespace {

std::vector<std::string> usual_methods() {
  return {"allreduce",        "sgp",        "dpsgd",
          "sgp/fp16",         "choco/none", "choco/topk:0.01",
          "choco/randk:0.01", "choco/sign", "choco/qsgd:4"};
}

/// The fused pass that every algorithm starts with, and no exchange.
class LocalSgd {
 public:
  explicit LocalSgd(Workload& workload) : workload_(workload) {}

  void step() {
    workload_.next_gradient(tensors_);
    pass_.add(stages::Sgd{tensors_.values(), tensors_.gradients().vector(), flat(momentum_),
                          tensors_.rates(), static_cast<float>(options_.lr),
                          static_cast<float>(options_.momentum)});
    backend_->run(pass_);
    workload_.wait();
  }

 private:
  Workload& workload_;
  Options options_ = options_for("sgp", false);
  std::unique_ptr<Backend> backend_ =
      make_backend(check_parameters(workload_.parameters()), {workload_.device()});
  Tensors tensors_{*backend_, workload_.parameters(), options_.weight_decay};
  Buffer momentum_ = backend_->allocate(backend_->layout().bytes());
  Pass pass_;
};

struct Row {
  Timing step;
  Timing local_sgd;
  std::uint64_t bits = 0;

  [[nodiscard]] double ratio() const { return step.median / local_sgd.median; }
};

/// The two take turns, so that both meet the same load on the machine. Each has its own tensors.
Row compare(Communicator& world, Optimizer& optimizer, Workload& workload, LocalSgd& local,
            int steps) {
  const int turns = std::min(steps, 4);
  Stopwatch step_watch(world);
  Stopwatch local_watch(world);
  std::uint64_t bits = 0;
  for (int turn = 0; turn < turns; ++turn) {
    step_watch.time(steps / turns, [&] {
      workload.next_gradient(optimizer);
      bits = optimizer.step().bits_sent;
      workload.wait();
    });
    local_watch.time(steps / turns, [&] { local.step(); });
  }
  return {step_watch.result(), local_watch.result(), bits};
}

void print_heading(const std::string& model, const Workload& workload, int workers) {
  fmt::print("\n{}: {} parameters in {} tensors, {} workers; milliseconds a step\n", model,
             workload.elements(), workload.parameters().size(), workers);
  fmt::print("{:<20}{:<8}{:>9}{:>9}{:>9}{:>9}{:>11}{:>7}{:>13}\n", "method", "overlap", "median",
             "mean", "10%", "90%", "local SGD", "ratio", "bits a step");
}

void print_row(const std::string& method, bool overlap, const Row& row) {
  fmt::print("{:<20}{:<8}{:>9.3f}{:>9.3f}{:>9.3f}{:>9.3f}{:>11.3f}{:>7.2f}{:>13}\n", method,
             overlap ? "yes" : "no", row.step.median, row.step.mean, row.step.low, row.step.high,
             row.local_sgd.median, row.ratio(), row.bits);
  std::fflush(stdout);
}

}  // namespace

void step_benchmark(Communicator& world, const Request& request) {
  const std::vector<std::string> methods =
      request.methods.empty() ? usual_methods() : request.methods;
  const bool prints_table = world.rank() == 0 && !request.json;
  nlohmann::ordered_json rows;
  for (const std::string& model : request.models) {
    Workload workload(tensor_sizes(model), world.rank(), request.device_of(world));
    Workload local_workload(tensor_sizes(model), world.rank(), request.device_of(world));
    LocalSgd local(local_workload);
    const int usual_steps =
        std::clamp(static_cast<int>(800'000'000 / workload.elements()), 8, 2000);
    const int steps = request.steps > 0 ? request.steps : usual_steps;
    if (prints_table) print_heading(model, workload, world.size());

    for (const std::string& method : methods) {
      for (const bool overlap : {true, false}) {
        Optimizer optimizer(world, workload.parameters(), options_for(method, overlap));
        if (optimizer.choices().overlap != overlap) continue;
        const Row row = compare(world, optimizer, workload, local, steps);
        if (prints_table) print_row(method, overlap, row);
        rows.push_back({{"model", model},
                        {"method", method},
                        {"overlap", overlap},
                        {"median_ms", row.step.median},
                        {"mean_ms", row.step.mean},
                        {"p10_ms", row.step.low},
                        {"p90_ms", row.step.high},
                        {"local_sgd_ms", row.local_sgd.median},
                        {"ratio", row.ratio()},
                        {"bits_per_step", row.bits}});
      }
    }
  }
  if (world.rank() == 0 && request.json) fmt::print("{}\n", rows.dump(2));
}

}  // namespace gossip::bench
