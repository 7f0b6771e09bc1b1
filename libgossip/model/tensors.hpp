#pragma once

#include "libgossip/backend/backend.hpp"

#include <gossip/parameter.hpp>

#include <vector>

namespace gossip {

struct AdamParameters;

/// Returns the layout of the parameters, or throws an InputError if a kernel would misread them.
Layout check_parameters(std::span<const Parameter> parameters);

/// Gives the `value` of a tensor that has only 16-bit weights their size and device, but no memory.
std::vector<Parameter> with_master_sizes(std::vector<Parameter> parameters);

/// Returns the size of the master copies that the library allocates for such tensors.
std::size_t master_bytes(std::span<const Parameter> parameters);

/// Throws an InputError if the tensor has 16-bit weights, which only an optimizer or mixer takes.
void require_float32(const Parameter& tensor);

/// Throws an InputError unless `value` is finite and not negative.
void require_non_negative(std::string_view name, double value);

/// A pointer to each tensor, whose elements may have any type. It is null for an absent tensor.
class TypedPointers : public TensorTable<float*> {
 public:
  explicit TypedPointers(Backend& backend) : TensorTable(backend), backend_(backend) {}

  void point_at(std::size_t tensor, const void* data, DataType type);
  /// Returns `Vector::types`, which is null until some tensor has been given a 16-bit type.
  const DataType* types() { return types_ ? types_->for_kernels() : nullptr; }

 protected:
  [[nodiscard]] Backend& backend() const { return backend_; }

 private:
  Backend& backend_;
  std::optional<TensorTable<DataType>> types_;
};

/// The gradient of each tensor that has one.
class Gradients : public TypedPointers {
 public:
  using TypedPointers::TypedPointers;

  /// This ignores the mask, because the host does not know its flag.
  [[nodiscard]] bool has(std::size_t tensor) const { return (*this)[tensor] != nullptr; }
  Vector vector() {
    return {.tensors = is_masked_ ? masked_.as<float*>().data() : for_kernels(), .types = types()};
  }

  /// Points into the flat vector `values` for each tensor that `is_present` accepts.
  template <class Predicate>
  void point_into(Vector values, const Predicate& is_present) {
    const Layout& layout = backend().layout();
    for (std::size_t i = 0; i < layout.tensors(); ++i) {
      set(i, is_present(i) ? values.at(i, layout.offset(i)) : nullptr);
    }
  }

  /// Until the next call, kernels find no gradient if `*flag` is not 0. The back end must have a
  /// gradient mask, unless `flag` is null. The table must not change while it is masked.
  void mask_with(const float* flag);
  [[nodiscard]] bool is_masked() const { return is_masked_; }

  /// Finds the factor that scales the gradients down to a maximum norm, as
  /// `torch.nn.utils.clip_grad_norm_` does. It holds until the next call. The trainer's gradients
  /// are never written, so their readers apply it.
  void clip(double max_norm);
  /// Returns that factor's address in the back end's memory, or null without clipping.
  [[nodiscard]] const float* factor() const { return factor_.as<float>().data(); }
  /// Returns `slice` of `vector()`, clipped. If that takes a copy, the pass writes it to `room`.
  Vector clipped(Pass& pass, Vector slice, Vector room) const;

  /// Whatever reads the gradients multiplies them by this, and by `factor`.
  double weight = 1;

 private:
  Buffer factor_;
  Buffer masked_;
  bool is_masked_ = false;
};

/// The trainer's own memory and its per-tensor hyperparameters, as operands of a pass. A function
/// that takes an index throws an InputError if there is no such tensor.
///
/// The values of a 16-bit tensor are its float32 master copy. Whatever changes them must round them
/// into `halves` in the same call, or the next `widen` would take the difference for an edit.
class Tensors {
 public:
  Tensors(Backend& backend, std::vector<Parameter> parameters,
          const ParameterOptions& defaults = {});

  [[nodiscard]] Backend& backend() const { return backend_; }
  /// Returns float32 views of the values, without gradients.
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] std::size_t size() const { return parameters_.size(); }

  Vector values() { return {.tensors = values_.for_kernels()}; }
  /// Returns the trainer's 16-bit weights. The vector is absent if there are none.
  Vector halves();
  Gradients& gradients() { return gradients_; }
  TensorTable<TensorOptions>& options() { return options_; }

  /// Takes the trainer's edits of 16-bit weights over into the values.
  void widen();
  /// Rounds the values into the 16-bit weights, after something other than a pass has written them.
  void narrow();
  /// values = sum.
  void assign(const Sum& sum);

  void set_gradient(std::size_t index, ConstView gradient);
  void set_half_gradient(std::size_t index, ConstHalfView gradient);
  [[nodiscard]] ParameterOptions parameter_options(std::size_t index) const;
  void set_parameter_options(std::size_t index, const ParameterOptions& options);
  void set_adam(std::size_t index, const AdamParameters& parameters);

 private:
  void require_index(std::size_t index) const;
  void require_addressable(std::size_t index, const auto& view) const;
  void allocate_masters();
  void bind_gradient(std::size_t index, const auto& gradient, DataType type);

  Backend& backend_;
  std::vector<Parameter> parameters_;
  TensorTable<float*> values_{backend_};
  Buffer masters_;
  TypedPointers halves_{backend_};
  Pass pass_;
  Gradients gradients_{backend_};
  TensorTable<TensorOptions> options_{backend_};
  std::vector<ParameterOptions> unrounded_options_ = std::vector<ParameterOptions>(size());
};

}  // namespace gossip
