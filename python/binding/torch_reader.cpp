#include "torch_reader.hpp"

#include <array>
#include <bit>

namespace gossip::python {
namespace {

std::optional<DataType> data_type_of(nb::dlpack::dtype type) {
  constexpr auto float_code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float);
  constexpr auto bfloat_code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  if (type == nb::dlpack::dtype{float_code, 32, 1}) return DataType::float32;
  if (type == nb::dlpack::dtype{bfloat_code, 16, 1}) return DataType::bfloat16;
  if (type == nb::dlpack::dtype{float_code, 16, 1}) return DataType::float16;
  return std::nullopt;
}

std::optional<TensorMemory> from_dlpack(const nb::dlpack::dltensor& tensor) {
  const std::optional<DataType> type = data_type_of(tensor.dtype);
  if (!type) return std::nullopt;
  const auto dimensions = static_cast<std::size_t>(tensor.ndim);
  return TensorMemory{
      .address = std::bit_cast<Address>(tensor.data) + tensor.byte_offset,
      .type = *type,
      .gpu = tensor.device.device_type == nb::device::cpu::value ? -1 : tensor.device.device_id,
      .shape = {tensor.shape, dimensions},
      .strides = {tensor.strides, dimensions}};
}

std::span<const std::int64_t> read_into(std::vector<std::int64_t>& numbers, nb::handle tuple) {
  numbers.clear();
  for (const nb::handle number : nb::borrow<nb::tuple>(tuple))
    numbers.push_back(nb::cast<std::int64_t>(number));
  return numbers;
}

}  // namespace

TorchReader::Describe TorchReader::find_describe(nb::handle tensor_class) {
  // This is the start of `DLPackExchangeAPI` in dlpack.h, whose major version fixes the layout.
  struct ExchangeApi {
    std::uint32_t major_version;
    std::uint32_t minor_version;
    const void* previous_api;
    std::array<void (*)(), 3> managed_tensor_functions;
    Describe dltensor_from_py_object_no_sync;
  };
  constexpr const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(tensor_class, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* const api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return api->major_version == 1 ? api->dltensor_from_py_object_no_sync : nullptr;
}

nb::object TorchReader::interned(const char* name) {
  return nb::module_::import_("sys").attr("intern")(name);
}

bool TorchReader::is_builtin(nb::handle tensor) const {
  return tensor.type().is(parameter_class_) || tensor.type().is(tensor_class_);
}

nb::object TorchReader::local(nb::handle tensor) const {
  return is_builtin(tensor) ? nb::borrow(tensor) : nb::getattr(tensor, names_.local_tensor, tensor);
}

std::optional<TensorMemory> TorchReader::memory_of(nb::handle tensor) {
  // A subclass may override its attributes, which DLPack would not see.
  if (describe_ != nullptr && is_builtin(tensor)) {
    nb::dlpack::dltensor description;
    if (describe_(tensor.ptr(), &description) == 0) return from_dlpack(description);
    PyErr_Clear();  // DLPack refuses a sparse tensor, for example.
  }
  return from_attributes(tensor);
}

std::optional<TensorMemory> TorchReader::from_attributes(nb::handle tensor) {
  if (!nb::getattr(tensor, names_.layout).is(strided_)) return std::nullopt;
  const nb::object type = nb::getattr(tensor, names_.dtype);
  if (!type.is(float32_) && !type.is(bfloat16_) && !type.is(float16_)) return std::nullopt;
  return TensorMemory{.address = nb::cast<Address>(tensor.attr(names_.data_ptr)()),
                      .type = type.is(float32_)    ? DataType::float32
                              : type.is(bfloat16_) ? DataType::bfloat16
                                                   : DataType::float16,
                      .gpu = nb::cast<int>(tensor.attr(names_.get_device)()),
                      .shape = read_into(shape_, nb::getattr(tensor, names_.shape)),
                      .strides = read_into(strides_, tensor.attr(names_.stride)())};
}

nb::object TorchReader::gradient_of(nb::handle tensor) const {
  return nb::getattr(tensor, names_.grad);
}

bool TorchReader::requires_grad(nb::handle tensor) const {
  return nb::cast<bool>(nb::getattr(tensor, names_.requires_grad));
}

bool TorchReader::is_negated(nb::handle tensor) const {
  return nb::cast<bool>(tensor.attr(names_.is_neg)());
}

std::int64_t TorchReader::version_of(nb::handle tensor) const {
  return nb::cast<std::int64_t>(nb::getattr(tensor, names_.version));
}

}  // namespace gossip::python
