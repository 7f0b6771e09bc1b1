#pragma once

#include "binding.hpp"

namespace gossip::python {

/// Where the elements of a dense tensor are.
struct TensorMemory {
  Address address = 0;
  DataType type = DataType::float32;
  /// The index of the GPU, or -1 for the host.
  int gpu = -1;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;
};

/// Reads the properties of PyTorch's tensors, without linking LibTorch. The caller holds the GIL.
///
/// Each Python attribute costs as much as stepping a few hundred parameters. So this uses DLPack's
/// C exchange API, which describes a tensor in one call, if PyTorch is recent enough to have it.
class TorchReader {
 public:
  /// Returns this rank's shard of a DTensor, and any other tensor as it is.
  [[nodiscard]] nb::object local(nb::handle tensor) const;

  /// Returns nothing for a sparse tensor, or a type that the library lacks. The spans are valid
  /// until the next call of this or of Python.
  std::optional<TensorMemory> memory_of(nb::handle tensor);

  /// Returns None if there is no gradient.
  [[nodiscard]] nb::object gradient_of(nb::handle tensor) const;

  [[nodiscard]] bool requires_grad(nb::handle tensor) const;

  /// Returns true if the tensor's values are the negatives of those in its memory.
  [[nodiscard]] bool is_negated(nb::handle tensor) const;

  /// Returns the counter that PyTorch increments in each in-place write.
  [[nodiscard]] std::int64_t version_of(nb::handle tensor) const;

 private:
  using Describe = int (*)(void* tensor, nb::dlpack::dltensor* description);

  static Describe find_describe(nb::handle tensor_class);
  static nb::object interned(const char* name);
  [[nodiscard]] bool is_builtin(nb::handle tensor) const;
  std::optional<TensorMemory> from_attributes(nb::handle tensor);

  nb::module_ torch_ = nb::module_::import_("torch");
  nb::object tensor_class_ = torch_.attr("Tensor");
  nb::object parameter_class_ = torch_.attr("nn").attr("Parameter");
  nb::object strided_ = torch_.attr("strided");
  nb::object float32_ = torch_.attr("float32");
  nb::object bfloat16_ = torch_.attr("bfloat16");
  nb::object float16_ = torch_.attr("float16");
  Describe describe_ = find_describe(tensor_class_);

  /// Python caches the lookup of an attribute only if its name is interned.
  struct Names {
    nb::object data_ptr = interned("data_ptr");
    nb::object dtype = interned("dtype");
    nb::object get_device = interned("get_device");
    nb::object grad = interned("grad");
    nb::object is_neg = interned("is_neg");
    nb::object layout = interned("layout");
    nb::object local_tensor = interned("_local_tensor");
    nb::object requires_grad = interned("requires_grad");
    nb::object shape = interned("shape");
    nb::object stride = interned("stride");
    nb::object version = interned("_version");
  } names_;

  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
};

}  // namespace gossip::python
