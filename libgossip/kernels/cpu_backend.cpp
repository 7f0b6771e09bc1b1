// A pass is fused by running all its stages on one tile before moving to the next. Each operand
// then comes from memory once, and the stages after the first find it in the nearest cache.
#include "compressors/host/half_kernels.hpp"
#include "libgossip/kernels/backend.hpp"
#include "libgossip/kernels/cpu_stages.hpp"

namespace gossip {
namespace cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  using Backend::Backend;

  [[nodiscard]] Device device() const override { return Device::cpu(); }
  [[nodiscard]] std::string description() const override {
    return "cpu (" + simd::instruction_set() + ")";
  }
  [[nodiscard]] std::size_t memory_share(int local_workers) const override {
    return host_memory() / local_workers;
  }

  Buffer allocate(std::size_t bytes) override { return Buffer::on_host(bytes); }
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    std::copy(from.begin(), from.end(), to.data());
  }
  void download(std::span<std::byte> to, const Buffer& from) override {
    std::copy_n(from.data(), to.size(), to.begin());
  }

  std::unique_ptr<Codec> make_codec(std::shared_ptr<const Compressor> compressor) override {
    return std::make_unique<CpuCodec>(std::move(compressor), layout());
  }

  void run(Pass& pass) override {
    if (pass.stages().empty()) return;
    runners_.clear();
    for (const Stage& stage : pass.stages()) {
      runners_.push_back(std::visit([](const auto& s) { return runner_for(s); }, stage));
    }
    each_runner([](auto& runner) {
      if constexpr (requires { runner.message; }) codec_of(*runner.message).return_coders();
    });
    for (std::size_t index = 0; index < layout().tensors(); ++index) {
      const Tensor tensor = tensor_at(index);
      each_runner([&](auto& runner) { runner.begin(tensor, scratch_); });
      for_each_tile(tensor.size, [&](std::size_t first, std::size_t count) {
        each_runner([&](auto& runner) { runner.run(first, count); });
      });
      each_runner([&](auto& runner) { runner.end(tensor); });
    }
    pass.clear();
  }

  double squared_norm(const Sum& sum) override {
    double total = 0;
    TensorSum values;
    for (std::size_t index = 0; index < layout().tensors(); ++index) {
      values.bind(sum, tensor_at(index), scratch_);
      for_each_tile(layout().size(index), [&](std::size_t first, std::size_t count) {
        total += simd::sum_of(simd::Norm::squares, values.tile(first, count));
      });
    }
    return total;
  }

  void clip(Vector target, Vector values, double max_norm) override {
    clipping_.assign(target, clip_factor(squared_norm(values), max_norm) * values);
    run(clipping_);
  }

  void round_to_halves(formats::Half format, const Buffer& halves, const Buffer& values) override {
    simd::round_to_half(format, values.as<float>(), halves.as<std::uint16_t>().data());
  }

  void widen_halves(formats::Half format, const Buffer& values, const Buffer& halves,
                    bool add) override {
    if (!add) simd::combine({}, values.as<float>());
    simd::add_halves(format, halves.as<std::uint16_t>().data(), 1, values.as<float>());
  }

  void accumulate(const Buffer& total, const Buffer& part) override {
    simd::add_scaled(1, part.as<float>().data(), total.as<float>());
  }

 private:
  [[nodiscard]] Tensor tensor_at(std::size_t index) const {
    return {index, layout().offset(index), layout().size(index)};
  }

  template <class Action>
  void each_runner(const Action& action) {
    for (Runner& runner : runners_) std::visit(action, runner);
  }

  alignas(64) Scratch scratch_{};
  std::vector<Runner> runners_;
  Pass clipping_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(Layout layout) {
  return std::make_unique<cpu::CpuBackend>(std::move(layout));
}

}  // namespace gossip
