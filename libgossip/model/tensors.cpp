#include "libgossip/model/tensors.hpp"

#include <gossip/error.hpp>
#include <gossip/optimizer.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace gossip {
namespace {

void check_half_type(const Parameter& parameter, ConstHalfView view) {
  if (view.size == 0 || view.type == DataType::bfloat16 || view.type == DataType::float16) return;
  throw InputError(fmt::format(
      "a half view of parameter '{}' must be bfloat16 or float16; pass float32 memory as a View",
      parameter.name));
}

void check_gradient(const Parameter& parameter, const auto& gradient) {
  if (gradient.size == 0) return;
  if (gradient.data == nullptr || gradient.size != parameter.value.size) {
    throw InputError(fmt::format("parameter '{}' has {} elements but its gradient has {}",
                                 parameter.name, parameter.value.size,
                                 gradient.data == nullptr ? 0 : gradient.size));
  }
  if (gradient.device != parameter.value.device) {
    throw InputError(fmt::format("parameter '{}' is on {} but its gradient is on {}; move one",
                                 parameter.name, to_string(parameter.value.device),
                                 to_string(gradient.device)));
  }
}

void check_halves(const Parameter& parameter) {
  const HalfView& halves = parameter.half_value;
  check_half_type(parameter, halves);
  check_half_type(parameter, parameter.half_gradient);
  if (halves.size > 0 &&
      (halves.size != parameter.value.size || halves.device != parameter.value.device)) {
    throw InputError(fmt::format(
        "parameter '{}' has {} 16-bit weights on {}, but a master copy of {} on {}; make them "
        "alike, or leave the value empty",
        parameter.name, halves.size, to_string(halves.device), parameter.value.size,
        to_string(parameter.value.device)));
  }
  if (parameter.gradient.size > 0 && parameter.half_gradient.size > 0) {
    throw InputError(fmt::format(
        "parameter '{}' has both a float32 and a 16-bit gradient; give only one", parameter.name));
  }
  check_gradient(parameter, parameter.half_gradient);
}

void check_parameter(const Parameter& parameter, const Parameter& first) {
  const View& value = parameter.value;
  const void* const weights =
      parameter.half_value.size > 0 ? parameter.half_value.data : value.data;
  if (weights == nullptr && value.size > 0) {
    throw InputError(fmt::format("parameter '{}' views a null pointer", parameter.name));
  }
  check_halves(parameter);
  if (value.device != first.value.device) {
    throw InputError(fmt::format("parameter '{}' is on {} but '{}' is on {}; put all on one device",
                                 parameter.name, to_string(value.device), first.name,
                                 to_string(first.value.device)));
  }
  double elements = 1;
  for (const std::int64_t extent : parameter.shape) elements *= static_cast<double>(extent);
  if (!parameter.shape.empty() && elements != static_cast<double>(value.size)) {
    throw InputError(fmt::format("parameter '{}' has {} elements, which shape [{}] does not hold",
                                 parameter.name, value.size, fmt::join(parameter.shape, ", ")));
  }
  require_non_negative(fmt::format("the weight decay of '{}'", parameter.name),
                       parameter.weight_decay.value_or(0));
  require_non_negative(fmt::format("the learning rate factor of '{}'", parameter.name),
                       parameter.lr_factor);
  check_gradient(parameter, parameter.gradient);
}

void refuse_shared_memory(std::span<const Parameter> parameters) {
  struct Range {
    std::uintptr_t first;
    std::size_t bytes;
    const std::string* name;
  };
  std::vector<Range> ranges;
  for (const Parameter& parameter : parameters) {
    const auto add = [&](const void* data, std::size_t bytes) {
      if (data == nullptr || bytes == 0) return;
      ranges.push_back({reinterpret_cast<std::uintptr_t>(data), bytes, &parameter.name});
    };
    add(parameter.value.data, parameter.value.size * sizeof(float));
    add(parameter.half_value.data, parameter.half_value.size * sizeof(std::uint16_t));
  }
  std::ranges::stable_sort(ranges, {}, &Range::first);
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    if (ranges[i].first < ranges[i - 1].first + ranges[i - 1].bytes) {
      throw InputError(fmt::format("parameters '{}' and '{}' share memory; list tied weights once",
                                   *ranges[i - 1].name, *ranges[i].name));
    }
  }
}

// Each master starts at a multiple of 16 bytes, which the GPU's widest loads need.
std::size_t room_for_master(const View& value) {
  return value.data == nullptr ? 4 * ceil_div(value.size, 4) : 0;
}

}  // namespace

Layout check_parameters(std::span<const Parameter> parameters) {
  std::vector<std::size_t> sizes;
  for (const Parameter& parameter : parameters) {
    check_parameter(parameter, parameters.front());
    sizes.push_back(parameter.value.size);
  }
  Layout layout(sizes);
  if (layout.elements() == 0) throw InputError("there are no parameters; give at least one");
  refuse_shared_memory(parameters);
  return layout;
}

void require_non_negative(std::string_view name, double value) {
  if (std::isfinite(value) && value >= 0) return;
  throw InputError(fmt::format("{} must be a finite number, 0 or more, not {}", name, value));
}

std::vector<Parameter> with_master_sizes(std::vector<Parameter> parameters) {
  for (Parameter& parameter : parameters) {
    const HalfView& halves = parameter.half_value;
    if (parameter.value.size == 0 && (halves.size > 0 || halves.device.is_cuda()))
      parameter.value = {nullptr, halves.size, halves.device};
  }
  return parameters;
}

std::size_t master_bytes(std::span<const Parameter> parameters) {
  std::size_t elements = 0;
  for (const Parameter& parameter : parameters) elements += room_for_master(parameter.value);
  return elements * sizeof(float);
}

void require_float32(const Parameter& tensor) {
  if (tensor.half_value.size == 0) return;
  throw InputError(fmt::format(
      "tensor '{}' has 16-bit values, which only a trained parameter may have; pass a float32 view",
      tensor.name));
}

void TypedPointers::point_at(std::size_t tensor, const void* data, DataType type) {
  // Operands have one pointer type, and the stages say which of them they write.
  set(tensor, static_cast<float*>(const_cast<void*>(data)));
  if (!types_ && type != DataType::float32) types_.emplace(backend_);
  if (types_) types_->set(tensor, type);
}

void Gradients::mask_with(const float* flag) {
  is_masked_ = flag != nullptr;
  if (!is_masked_) return;
  if (masked_.size() == 0) masked_ = backend().allocate(on_host().size_bytes());
  backend().gradient_mask()->apply(masked_, for_kernels(), flag);
}

void Gradients::clip(double max_norm) {
  if (factor_.size() == 0) factor_ = backend().allocate(sizeof(float));
  backend().find_clip_factor(factor_, vector(), max_norm);
}

Vector Gradients::clipped(Pass& pass, Vector slice, Vector room) const {
  if (factor() == nullptr) return slice;
  pass.add(stages::Assign{.target = room, .sum = slice, .factor = factor()});
  return room;
}

void Tensors::require_addressable(std::size_t index, const auto& view) const {
  if (view.size == 0 || backend_.can_address(view.data)) return;
  throw InputError(
      fmt::format("a view of parameter '{}' is tagged {}, but its memory is elsewhere; tag it with "
                  "the device that it is on",
                  parameters_[index].name, to_string(view.device)));
}

Tensors::Tensors(Backend& backend, std::vector<Parameter> parameters,
                 const ParameterOptions& defaults)
    : backend_(backend), parameters_(std::move(parameters)) {
  allocate_masters();
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    Parameter& parameter = parameters_[i];
    require_addressable(i, parameter.value);
    values_.set(i, parameter.value.data);
    if (const HalfView halves = std::exchange(parameter.half_value, {}); halves.size > 0) {
      require_addressable(i, halves);
      halves_.point_at(i, halves.data, halves.type);
    }
    set_gradient(i, std::exchange(parameter.gradient, {}));
    if (parameter.half_gradient.size > 0)
      set_half_gradient(i, std::exchange(parameter.half_gradient, {}));
    set_parameter_options(
        i, {parameter.lr_factor, parameter.weight_decay.value_or(defaults.weight_decay),
            defaults.momentum});
  }
  widen();
}

void Tensors::allocate_masters() {
  const std::size_t bytes = master_bytes(parameters_);
  if (bytes == 0) return;
  masters_ = backend_.allocate(bytes);
  for (float* next = masters_.as<float>().data(); Parameter& parameter : parameters_) {
    if (const std::size_t room = room_for_master(parameter.value); room > 0)
      parameter.value.data = std::exchange(next, next + room);
  }
}

Vector Tensors::halves() {
  const DataType* const types = halves_.types();
  return types != nullptr ? Vector{.tensors = halves_.for_kernels(), .types = types} : Vector();
}

void Tensors::widen() {
  if (halves() == Vector()) return;
  pass_.widen(values(), halves());
  backend_.run(pass_);
}

void Tensors::narrow() {
  if (halves() == Vector()) return;
  pass_.add(stages::Narrow{halves(), values()});
  backend_.run(pass_);
}

void Tensors::assign(const Sum& sum) {
  pass_.assign(values(), sum);
  pass_.narrow_if_changed(halves(), values());
  backend_.run(pass_);
}

void Tensors::require_index(std::size_t index) const {
  if (index < parameters_.size()) return;
  throw InputError(fmt::format("there is no parameter {}; the indices are 0 to {}", index,
                               parameters_.size() - 1));
}

ParameterOptions Tensors::parameter_options(std::size_t index) const {
  require_index(index);
  return unrounded_options_[index];
}

void Tensors::set_parameter_options(std::size_t index, const ParameterOptions& options) {
  require_index(index);
  unrounded_options_[index] = options;
  TensorOptions changed = options_[index];
  changed.weight_decay = static_cast<float>(options.weight_decay);
  changed.lr_factor = static_cast<float>(options.lr_factor);
  changed.momentum = static_cast<float>(options.momentum);
  options_.set(index, changed);
}

void Tensors::set_adam(std::size_t index, const AdamParameters& parameters) {
  require_index(index);
  TensorOptions changed = options_[index];
  changed.epsilon = static_cast<float>(parameters.epsilon);
  changed.beta1 = parameters.beta1;
  changed.beta2 = parameters.beta2;
  options_.set(index, changed);
}

void Tensors::bind_gradient(std::size_t index, const auto& gradient, DataType type) {
  check_gradient(parameters_[index], gradient);
  if (gradient.data != gradients_[index]) require_addressable(index, gradient);
  gradients_.point_at(index, gradient.size == 0 ? nullptr : gradient.data, type);
}

void Tensors::set_gradient(std::size_t index, ConstView gradient) {
  require_index(index);
  bind_gradient(index, gradient, DataType::float32);
}

void Tensors::set_half_gradient(std::size_t index, ConstHalfView gradient) {
  require_index(index);
  check_half_type(parameters_[index], gradient);
  bind_gradient(index, gradient, gradient.type);
}

}  // namespace gossip
