// Each kernel's speed, as a share of the speed at which the same device copies memory.
#include "bench/benchmarks.hpp"
#include "bench/local_sgd.hpp"

namespace gossip::bench {
namespace {

class KernelTable {
 public:
  KernelTable(Communicator& world, const Request& request, const std::string& model, Table& table)
      : world_(world), request_(request), model_(model), table_(table) {}

  void measure_all() {
    table_.begin_section({{"model", model_}, {"device", backend_->description()}});
    measure("copy", 2 * model_bytes_,
            [&] { copy_bytes(a_.data(), b_.data(), a_.size(), backend_->device()); });
    measure_sgd();
    measure("combine", 3 * model_bytes_,
            [&] { pass_.assign(flat(a_), 0.5 * flat(a_) + flat(b_)); });
    measure("accumulate", 3 * model_bytes_, [&] { backend_->accumulate(a_, b_); });
    measure("norm", model_bytes_, [&] { backend_->squared_norm(flat(a_)); });
    for (const char* spec : {"none", "fp16", "bf16", "topk:0.01", "randk:0.01", "sign",
                             "sign:block=32", "qsgd:4", "rotated-sign", "int2", "int4", "int8"}) {
      measure_compressor(spec);
    }
  }

 private:
  void measure_sgd() {
    LocalSgd local(workload_, request_.options_for("sgp"));
    if (workload_.device().is_cuda())
      return measure("sgd", 5 * model_bytes_, [&] { local.step(); });
    const auto [fused, plain] = time_in_turns(
        world_, request_.steps_or(workload_.usual_steps()), [&] { local.step(); },
        [&] { local.step_in_plain_loop(); });
    report("sgd", 5 * model_bytes_, fused);
    report("sgd, plain loop", 5 * model_bytes_, plain);
  }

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

  /// `queue` does its work, or adds it to the pass. `bytes` is the least that it must move.
  void measure(const std::string& kernel, double bytes, const std::function<void()>& queue) {
    Stopwatch watch(world_);
    watch.time(request_.steps_or(workload_.usual_steps()), [&] {
      queue();
      backend_->run(pass_);
      backend_->wait();
    });
    report(kernel, bytes, watch.result());
  }

  void report(const std::string& kernel, double bytes, const Timing& timing) {
    const double speed = bytes / timing.median / 1e6;
    if (kernel == "copy") copy_speed_ = speed;
    table_.add({{"kernel", kernel}}, timing,
               {{"gigabytes_per_second", speed}, {"of_copy", speed / copy_speed_}});
  }

  Communicator& world_;
  const Request& request_;
  const std::string& model_;
  Table& table_;
  Workload workload_{tensor_sizes(model_), world_.rank(), request_.device_of(world_),
                     request_.gradients};
  std::unique_ptr<Backend> backend_ =
      make_backend(check_parameters(workload_.parameters()),
                   {.device = workload_.device(), .threads = request_.threads});
  Tensors tensors_{*backend_, workload_.parameters()};
  Buffer a_ = backend_->allocate(backend_->layout().bytes());
  Buffer b_ = backend_->allocate(a_.size());
  double model_bytes_ = static_cast<double>(a_.size());
  double copy_speed_ = 0;
  Pass pass_;
};

}  // namespace

void kernels_benchmark(Communicator& world, const Request& request, Table& table) {
  for (const std::string& model : request.models)
    KernelTable(world, request, model, table).measure_all();
}

}  // namespace gossip::bench
