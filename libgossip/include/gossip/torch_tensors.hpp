// A LibTorch module's tensors, as the library views them. Include <gossip/torch.hpp> instead.
#pragma once

#include <gossip/error.hpp>
#include <gossip/parameter.hpp>

#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/nn/module.h>
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAStream.h>
#define GOSSIP_TORCH_CUDA
#endif

#include <set>

namespace gossip {
namespace torch_detail {
class ModuleOptimizer;
}

/// Views of a module's own memory. Tied tensors count once. Frozen float32 parameters are listed
/// among the buffers, so they are never gossiped. The `value` of a trained 16-bit parameter is a
/// float32 master copy, which this object owns. No call is collective.
class TorchTensors {
 public:
  using Named = std::vector<std::pair<std::string, torch::Tensor>>;

  /// Both constructors throw an InputError if no parameter requires a gradient, or if one that does
  /// is not dense float32, bfloat16 or float16, on the CPU or CUDA.
  explicit TorchTensors(const torch::nn::Module& module)
      : TorchTensors(module.named_parameters().pairs(), module.named_buffers().pairs()) {}

  TorchTensors(const Named& named_parameters, const Named& named_buffers) {
    std::set<const void*> seen;
    const auto is_tracked = [&](const Named::value_type& named) {
      const torch::Tensor& tensor = named.second;
      return tensor.defined() && tensor.numel() > 0 &&
             (tensor.requires_grad() || is_plain(tensor)) &&
             seen.insert(tensor.unsafeGetTensorImpl()).second;
    };
    std::ranges::copy_if(named_parameters, std::back_inserter(weights_), is_tracked);
    std::ranges::copy_if(named_buffers, std::back_inserter(module_buffers_), is_tracked);
    assign_roles(roles_by_requires_grad());
  }

  /// Points `parameters` at the gradients that autograd has left. An unused parameter has none.
  /// Throws an InputError if a parameter has been unfrozen or moved since the views were made.
  void find_gradients() {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (roles_[i] == untrained && weights_[i].second.requires_grad())
        throw InputError("a parameter has been unfrozen; make a new optimizer");
    }
    for (std::size_t i = 0; i < trained_.size(); ++i) {
      const torch::Tensor& value = trained_[i].second;
      if (value.data_ptr() != memory_[i].data_ptr()) {
        throw InputError("parameter '" + parameters[i].name +
                         "' has moved; call to() before making the optimizer");
      }
      torch::Tensor& gradient = value.mutable_grad();
      if (gradient.defined() && (gradient.is_sparse() || gradient.strides() != value.strides())) {
        const torch::NoGradGuard untracked;
        gradient = torch::empty_like(value).copy_(gradient.to_dense());
      }
      const bool has_halves = gradient.defined() && is_half(gradient);
      parameters[i].gradient = gradient.defined() && !has_halves ? view_of(gradient) : View();
      parameters[i].half_gradient = has_halves ? half_view_of(gradient) : HalfView();
    }
  }

  /// Frees the parameters' gradients.
  void clear_gradients() {
    for (const auto& [name, tensor] : weights_) tensor.mutable_grad().reset();
    for (Parameter& parameter : parameters) {
      parameter.gradient = {};
      parameter.half_gradient = {};
    }
  }

  /// Returns LibTorch's current stream on the parameters' device.
  [[nodiscard]] c10::Stream current_stream() const {
    const c10::Device device = memory_.front().device();
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  }

  /// Returns the CUDA handle of a stream, or null on the CPU. For a GPU it throws an InputError if
  /// this header was compiled without CUDA's headers.
  static Stream handle_of(const c10::Stream& stream) {
    if (!stream.device().is_cuda()) return nullptr;
#ifdef GOSSIP_TORCH_CUDA
    return c10::cuda::CUDAStream(stream).stream();
#else
    throw InputError("the module is on a GPU; compile with CUDA's headers on the include path");
#endif
  }

  /// The trainer may edit `weight_decay` and `lr_factor` before it constructs an optimizer.
  std::vector<Parameter> parameters;
  std::vector<Parameter> buffers;

 private:
  friend class TorchOptimizer;
  friend class torch_detail::ModuleOptimizer;

  /// One of these letters for each of the module's parameters.
  using Roles = std::string;
  static constexpr char trained = 't';
  static constexpr char untrained = 'u';
  static constexpr char only_mixed = 'm';  // The tensor is frozen, but still among `parameters`.

  static bool is_plain(const torch::Tensor& tensor) {
    return tensor.layout() == torch::kStrided && !tensor.is_meta() && !tensor.is_quantized();
  }

  static bool is_half(const torch::Tensor& tensor) {
    return tensor.scalar_type() == torch::kBFloat16 || tensor.scalar_type() == torch::kFloat16;
  }

  static bool is_dense(const torch::Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_cuda()) && is_plain(tensor) &&
           tensor.is_non_overlapping_and_dense();
  }

  static bool can_view(const torch::Tensor& tensor) {
    return tensor.scalar_type() == torch::kFloat32 && is_dense(tensor);
  }

  static Device device_of(const torch::Tensor& tensor) {
    return tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::cpu();
  }

  static View view_of(const torch::Tensor& tensor) {
    return {tensor.data_ptr<float>(), static_cast<std::size_t>(tensor.numel()), device_of(tensor)};
  }

  static HalfView half_view_of(const torch::Tensor& tensor) {
    return {tensor.scalar_type() == torch::kBFloat16 ? DataType::bfloat16 : DataType::float16,
            tensor.data_ptr(), static_cast<std::size_t>(tensor.numel()), device_of(tensor)};
  }

  static Parameter parameter_of(const std::string& name, const torch::Tensor& tensor) {
    if (!can_view(tensor)) {
      throw InputError("tensor '" + name +
                       "' must be dense float32, bfloat16 or float16, on the CPU or CUDA");
    }
    Parameter parameter{name, view_of(tensor), {}, tensor.sizes().vec()};
    if (!tensor.is_contiguous()) parameter.strides = tensor.strides().vec();
    return parameter;
  }

  /// A 16-bit tensor keeps its master from `old_masters`, unless it has moved.
  Parameter trained_parameter_of(const std::string& name, const torch::Tensor& tensor,
                                 const Named& old_masters) {
    if (!is_half(tensor) || !is_dense(tensor)) return parameter_of(name, tensor);
    const auto old = std::ranges::find(old_masters, name, &Named::value_type::first);
    const bool fits = old != old_masters.end() && old->second.device() == tensor.device() &&
                      old->second.sizes() == tensor.sizes() &&
                      old->second.strides() == tensor.strides();
    masters_.emplace_back(name, fits ? old->second : tensor.detach().to(torch::kFloat32));
    Parameter parameter = parameter_of(name, masters_.back().second);
    parameter.half_value = half_view_of(tensor);
    return parameter;
  }

  [[nodiscard]] Roles roles_by_requires_grad() const {
    Roles roles;
    for (const auto& [name, tensor] : weights_)
      roles += tensor.requires_grad() ? trained : untrained;
    return roles;
  }

  /// Makes new views. A parameter keeps its weight decay and its factor on the learning rate.
  void assign_roles(const Roles& roles) {
    for (const Parameter& each : parameters)
      settings_[each.name] = {each.weight_decay, each.lr_factor};
    roles_ = roles;
    parameters.clear();
    trained_.clear();
    memory_.clear();
    versions_.clear();
    const Named old_masters = std::exchange(masters_, {});
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (roles[i] == untrained) continue;
      const auto& [name, tensor] = trained_.emplace_back(weights_[i]);
      Parameter& parameter =
          parameters.emplace_back(trained_parameter_of(name, tensor, old_masters));
      if (settings_.contains(name))
        std::tie(parameter.weight_decay, parameter.lr_factor) = settings_[name];
      memory_.push_back(tensor.detach());
      versions_.push_back(tensor._version());
    }
    if (trained_.empty()) throw InputError("the module has no parameter that requires a gradient");
    find_buffers();
  }

  /// Makes new views of the untrained tensors, since `Module::to` moves them.
  void find_buffers() {
    const std::vector<Parameter> added = added_buffers();
    buffers.clear();
    for (const auto& [name, tensor] : not_trained()) {
      if (can_view(tensor)) buffers.push_back(parameter_of(name, tensor));
    }
    buffers.insert(buffers.end(), added.begin(), added.end());
  }

  /// Returns the buffers that are not the module's.
  [[nodiscard]] std::vector<Parameter> added_buffers() const {
    const Named all = all_tensors();
    std::vector<Parameter> added = buffers;
    std::erase_if(added, [&](const Parameter& buffer) {
      return std::ranges::count(all, buffer.name, &Named::value_type::first) > 0;
    });
    return added;
  }

  [[nodiscard]] Named all_tensors() const {
    Named all = weights_;
    all.insert(all.end(), module_buffers_.begin(), module_buffers_.end());
    return all;
  }

  [[nodiscard]] Named not_trained() const {
    Named rest;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (roles_[i] == untrained) rest.push_back(weights_[i]);
    }
    rest.insert(rest.end(), module_buffers_.begin(), module_buffers_.end());
    return rest;
  }

  [[nodiscard]] bool has_moved() const {
    for (std::size_t i = 0; i < trained_.size(); ++i) {
      const torch::Tensor& now = trained_[i].second;
      if (now.data_ptr() != memory_[i].data_ptr() || now.sizes() != memory_[i].sizes() ||
          now.strides() != memory_[i].strides())
        return true;
    }
    return false;
  }

  /// Returns the number of in-place writes to trained tensors since the last call.
  std::uint64_t take_writes() {
    std::uint64_t writes = 0;
    for (std::size_t i = 0; i < trained_.size(); ++i) {
      const std::int64_t now = trained_[i].second._version();
      const std::int64_t count = std::max<std::int64_t>(now - std::exchange(versions_[i], now), 0);
      writes += static_cast<std::uint64_t>(count);
    }
    return writes;
  }

  Named weights_;  // the module's parameters
  Named module_buffers_;
  Named masters_;
  Roles roles_;
  std::map<std::string, std::pair<std::optional<double>, double>> settings_;
  // These three have one entry per element of `parameters`.
  Named trained_;
  std::vector<torch::Tensor> memory_;  // This keeps the viewed memory alive if the module moves.
  std::vector<std::int64_t> versions_;
};

}  // namespace gossip
