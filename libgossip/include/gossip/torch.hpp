// The optimizer for LibTorch's modules. This header is opt-in: compile and link with LibTorch 2.4
// or later. The library itself does not depend on it.
#pragma once

#include <gossip/buffers.hpp>
#include <gossip/error.hpp>
#include <gossip/optimizer.hpp>

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/nn/module.h>
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAStream.h>
#define GOSSIP_TORCH_CUDA
#endif

#include <set>

namespace gossip {

/// A module's own memory, as the library views it. Tied tensors count once. Frozen parameters are
/// among the buffers, so no bits are spent on them; thaw them before this is made.
class TorchTensors {
 public:
  using Named = std::vector<std::pair<std::string, torch::Tensor>>;

  explicit TorchTensors(const torch::nn::Module& module)
      : TorchTensors(module.named_parameters().pairs(), module.named_buffers().pairs()) {}

  TorchTensors(const Named& named_parameters, const Named& named_buffers) {
    std::set<const void*> seen;
    const auto is_new = [&](const torch::Tensor& tensor) {
      return tensor.defined() && tensor.numel() > 0 &&
             seen.insert(tensor.unsafeGetTensorImpl()).second;
    };
    for (const auto& [name, tensor] : named_parameters) {
      if (!is_new(tensor)) continue;
      (tensor.requires_grad() ? parameters : buffers).push_back(parameter_of(name, tensor));
      (tensor.requires_grad() ? trained_ : frozen_).push_back(tensor);
    }
    for (const auto& [name, tensor] : named_buffers) {
      if (is_new(tensor) && tensor.scalar_type() == torch::kFloat32)
        buffers.push_back(parameter_of(name, tensor));
    }
    if (trained_.empty()) throw InputError("the module has no parameter that requires a gradient");
  }

  /// Points `parameters` at the gradients that autograd has left. An unused parameter has none.
  void find_gradients() {
    for (const torch::Tensor& tensor : frozen_) {
      if (tensor.requires_grad())
        throw InputError("a parameter has been thawed; make a new optimizer");
    }
    for (std::size_t i = 0; i < trained_.size(); ++i) {
      const torch::Tensor& value = trained_[i];
      if (value.data_ptr() != parameters[i].value.data) {
        throw InputError("parameter '" + parameters[i].name +
                         "' has moved; call to() before making the optimizer");
      }
      torch::Tensor& gradient = value.mutable_grad();
      if (gradient.defined() && (gradient.is_sparse() || gradient.strides() != value.strides())) {
        const torch::NoGradGuard untracked;
        gradient = torch::empty_like(value).copy_(gradient.to_dense());
      }
      parameters[i].gradient = gradient.defined() ? ConstView(view_of(gradient)) : ConstView();
    }
  }

  void clear_gradients() {
    for (std::size_t i = 0; i < trained_.size(); ++i) {
      trained_[i].mutable_grad().reset();
      parameters[i].gradient = {};
    }
  }

  /// LibTorch's, for the parameters' device.
  [[nodiscard]] c10::Stream current_stream() const {
    const c10::Device device = trained_.front().device();
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  }

  static Stream handle_of(const c10::Stream& stream) {
    if (!stream.device().is_cuda()) return nullptr;
#ifdef GOSSIP_TORCH_CUDA
    return c10::cuda::CUDAStream(stream).stream();
#else
    throw InputError("the module is on a GPU; compile with CUDA's headers on the include path");
#endif
  }

  /// Their weight decays and rate factors may be edited before an optimizer is made.
  std::vector<Parameter> parameters;
  std::vector<Parameter> buffers;

 private:
  static View view_of(const torch::Tensor& tensor) {
    return {tensor.data_ptr<float>(), static_cast<std::size_t>(tensor.numel()),
            tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::cpu()};
  }

  static Parameter parameter_of(const std::string& name, const torch::Tensor& tensor) {
    if (tensor.scalar_type() != torch::kFloat32 || !(tensor.is_cpu() || tensor.is_cuda()) ||
        !tensor.is_non_overlapping_and_dense()) {
      throw InputError(
          "tensor '" + name +
          "' must be dense float32, on the CPU or CUDA; for 16-bit arithmetic use autocast");
    }
    // Channels-last memory is not in the order of its shape.
    return {name,
            view_of(tensor),
            {},
            tensor.is_contiguous() ? tensor.sizes().vec() : std::vector<std::int64_t>()};
  }

  std::vector<torch::Tensor> trained_;
  std::vector<torch::Tensor> frozen_;
};

/// In place of `torch::optim::SGD` or `Adam`. Batch-norm statistics stay with their worker, and are
/// averaged wherever the model is. On a GPU it works on the stream that is current when it is made;
/// a step is ordered with whichever is current then.
class TorchOptimizer : private Optimizer {
 public:
  /// Collective.
  TorchOptimizer(const Communicator& world, const torch::nn::Module& module,
                 const Options& options = {})
      : TorchOptimizer(world, TorchTensors(module), options) {}

  TorchOptimizer(const Communicator& world, TorchTensors tensors, const Options& options = {})
      : Optimizer(world, tensors.parameters, on_stream(options, tensors.current_stream())),
        world_(world),
        tensors_(std::move(tensors)),
        stream_(tensors_.current_stream()) {
    world_.require_agreement({{"the number of buffers", std::to_string(tensors_.buffers.size())}});
    if (options.broadcast_parameters) broadcast_buffers(0);
  }

  using Optimizer::choices, Optimizer::describe, Optimizer::progress, Optimizer::lr,
      Optimizer::set_lr, Optimizer::set_peers, Optimizer::prepare_peers, Optimizer::join,
      Optimizer::raise, Optimizer::collect_flags, Optimizer::broadcast_state,
      Optimizer::consensus_distance;

  void zero_grad() { tensors_.clear_gradients(); }

  StepResult step() {
    tensors_.find_gradients();
    for (std::size_t i = 0; i < tensors_.parameters.size(); ++i)
      set_gradient(i, tensors_.parameters[i].gradient);
    const c10::Stream current = tensors_.current_stream();
    order(current, stream_);
    const StepResult result = Optimizer::step();
    order(stream_, current);
    return result;
  }

  // These are as the Optimizer's, but take the buffers along.

  struct [[nodiscard]] Averaged {
    AveragedScope parameters;
    AveragedBuffers buffers;
  };
  Averaged averaged() {
    return {Optimizer::averaged(), AveragedBuffers(world_, tensors_.buffers, handle())};
  }

  void average_parameters() {
    Optimizer::average_parameters();
    set_values(tensors_.buffers, mean_of(world_, tensors_.buffers, handle()), handle());
  }

  void broadcast_parameters(int root = 0) {
    Optimizer::broadcast_parameters(root);
    broadcast_buffers(root);
  }

  std::filesystem::path save(const std::filesystem::path& folder, Extras extras = {},
                             int keep = 2) {
    extras.buffers.insert(extras.buffers.end(), tensors_.buffers.begin(), tensors_.buffers.end());
    return Optimizer::save(folder, extras, keep);
  }

  std::optional<Restored> load(const std::filesystem::path& folder,
                               std::vector<Parameter> buffers = {}) {
    buffers.insert(buffers.end(), tensors_.buffers.begin(), tensors_.buffers.end());
    return Optimizer::load(folder, buffers);
  }

 private:
  static Options on_stream(Options options, const c10::Stream& stream) {
    options.stream = TorchTensors::handle_of(stream);
    return options;
  }

  static void order(const c10::Stream& first, const c10::Stream& second) {
    if (first == second) return;
    c10::Event done(first.device_type());
    done.record(first);
    done.block(second);
  }

  [[nodiscard]] Stream handle() const { return TorchTensors::handle_of(stream_); }

  void broadcast_buffers(int root) {
    std::vector<float> values = values_of(tensors_.buffers, handle());
    world_.broadcast(std::span(values), root);
    set_values(tensors_.buffers, values, handle());
  }

  Communicator world_;
  TorchTensors tensors_;
  c10::Stream stream_;
};

}  // namespace gossip
