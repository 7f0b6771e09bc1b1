// Each kernel's speed, as a share of the speed at which the same device copies memory.
#include "bench/benchmarks.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"
#include "libgossip/tensors.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace gossip::bench {
namespace {

class KernelTable {
 public:
  KernelTable(Communicator& world, const Request& request, const std::string& model,
              nlohmann::ordered_json& rows)
      : world_(world), request_(request), model_(model), rows_(rows) {}

  void measure_all() {
    if (prints()) {
      fmt::print(
          "\n{} on {}; the bytes are the least that a kernel must move\n{:<26}{:>11}{:>9}{:>9}\n",
          model_, backend_->description(), "kernel", "median ms", "GB/s", "of copy");
    }
    measure("copy", 2 * model_bytes_,
            [&] { copy_bytes(a_.data(), b_.data(), a_.size(), backend_->device()); });
    measure("sgd", 5 * model_bytes_, [&] {
      pass_.add(stages::Sgd{tensors_.values(), tensors_.gradients().vector(), flat(a_),
                            tensors_.rates(), 0.03F, 0.9F});
    });
    measure("combine", 3 * model_bytes_,
            [&] { pass_.assign(flat(a_), 0.5 * flat(a_) + flat(b_)); });
    measure("accumulate", 3 * model_bytes_, [&] { backend_->accumulate(a_, b_); });
    measure("norm", model_bytes_, [&] { backend_->squared_norm(flat(a_)); });
    for (const char* spec :
         {"none", "fp16", "bf16", "topk:0.01", "randk:0.01", "sign", "sign:block=32", "qsgd:4"}) {
      measure_compressor(spec);
    }
  }

 private:
  [[nodiscard]] bool prints() const { return world_.rank() == 0 && !request_.json; }

  void measure_compressor(const std::string& spec) {
    const std::unique_ptr<Codec> codec = backend_->make_codec(make_compressor(spec));
    Message message;
    backend_->fit(message, *codec, {});
    const auto message_bytes = static_cast<double>(codec->capacity());
    const double kept_bytes = 0.01 * model_bytes_;
    const bool sparse = spec.ends_with(":0.01");
    measure("encode " + spec,
            message_bytes + (spec.starts_with("randk") ? kept_bytes : model_bytes_), [&] {
              workload_.next_gradient(tensors_);
              pass_.encode(message, tensors_.gradients().vector());
            });
    measure("decode " + spec, message_bytes + 2 * (sparse ? kept_bytes : model_bytes_),
            [&] { pass_.decode_add(flat(a_), 0.5, message); });
  }

  /// `queue` does its work, or adds it to the pass.
  void measure(const std::string& kernel, double bytes, const std::function<void()>& queue) {
    Stopwatch watch(world_);
    watch.time(request_.steps > 0 ? request_.steps : 20, [&] {
      queue();
      backend_->run(pass_);
      backend_->wait();
    });
    const Timing timing = watch.result();
    const double speed = bytes / timing.median / 1e6;
    if (kernel == "copy") copy_speed_ = speed;
    rows_.push_back({{"model", model_},
                     {"device", backend_->description()},
                     {"kernel", kernel},
                     {"median_ms", timing.median},
                     {"p10_ms", timing.low},
                     {"p90_ms", timing.high},
                     {"gigabytes_per_second", speed},
                     {"of_copy", speed / copy_speed_}});
    if (!prints()) return;
    fmt::print("{:<26}{:>11.3f}{:>9.1f}{:>9.2f}\n", kernel, timing.median, speed,
               speed / copy_speed_);
  }

  Communicator& world_;
  const Request& request_;
  const std::string& model_;
  nlohmann::ordered_json& rows_;
  Workload workload_{tensor_sizes(model_), world_.rank(), request_.device_of(world_)};
  std::unique_ptr<Backend> backend_ =
      make_backend(check_parameters(workload_.parameters()), {workload_.device()});
  Tensors tensors_{*backend_, workload_.parameters(), 1e-4};
  Buffer a_ = backend_->allocate(backend_->layout().bytes());
  Buffer b_ = backend_->allocate(a_.size());
  double model_bytes_ = static_cast<double>(a_.size());
  double copy_speed_ = 0;
  Pass pass_;
};

}  // namespace

void kernels_benchmark(Communicator& world, const Request& request) {
  nlohmann::ordered_json rows;
  for (const std::string& model : request.models)
    KernelTable(world, request, model, rows).measure_all();
  if (world.rank() == 0 && request.json) fmt::print("{}\n", rows.dump(2));
}

}  // namespace gossip::bench
