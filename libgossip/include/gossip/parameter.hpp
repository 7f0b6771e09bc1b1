#pragma once

#include <gossip/old_names.hpp>
#include <gossip/view.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gossip {

/// One tensor of a model, as views of the trainer's own memory. That memory must not move or be
/// freed while the optimizer is in use.
struct Parameter {
  /// The name appears in checkpoints and error messages.
  std::string name;
  View value{};
  /// The library only reads the gradient. If it is empty, the tensor takes no local step but is
  /// still mixed.
  ConstView gradient{};
  /// If the shape is empty, the tensor is one-dimensional.
  std::vector<std::int64_t> shape{};
  /// If unset, `Options::weight_decay` applies.
  std::optional<double> weight_decay{};
  /// This multiplies the learning rate for this tensor.
  double lr_factor = 1;
  /// The strides in elements, for dense memory that is not row-major, such as channels-last. If
  /// they are empty, the memory is row-major.
  std::vector<std::int64_t> strides{};
  /// The weights of a bfloat16 or float16 tensor. The library trains, mixes and saves a float32
  /// master copy, and rounds that into them. The master is `value`, or the library's own memory if
  /// `value` is empty. Load and edit these weights, and not the master: wherever they are not the
  /// rounded master, they replace it.
  HalfView half_value{};
  /// A 16-bit gradient, in place of `gradient`. Either kind suits weights of either kind.
  ConstHalfView half_gradient{};
};

/// The hyperparameters of one tensor's local step. See `Optimizer::parameter_options`.
struct ParameterOptions {
  double lr_factor = 1;
  double weight_decay = 0;
  double momentum = 0;
};

}  // namespace gossip
