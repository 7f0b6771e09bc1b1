#pragma once

#include "turns.hpp"

#include <gossip/gossip.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace gossip::python {

namespace nb = nanobind;
using namespace nb::literals;

using Address = std::uintptr_t;
using Blobs = std::map<std::string, nb::bytes>;
using Parameters = std::vector<Parameter>;

struct Gradient {
  /// It is 0 if the parameter has no gradient.
  Address address = 0;
  DataType type = DataType::float32;
  /// This keeps the memory alive, unless the Python code does.
  nb::object owner{};
};

/// The gradients of one step, in the order of the parameters. Python cannot look inside.
struct Gradients {
  std::vector<Gradient> entries;
};

/// Every call that computes or waits for a peer releases the GIL with this guard.
using WithoutGil = nb::call_guard<LeavePython>;

/// Python's handle on a topology or a compressor. Unlike nanobind's own shared pointers, the last
/// copy of `object` can be dropped without the GIL.
template <class T>
struct Shared {
  std::shared_ptr<const T> object;
};

/// What Python passes for a `SpecOr<T>`.
template <class T>
using SpecOrShared = std::variant<std::string, Shared<T>>;

inline std::span<const std::byte> bytes_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

inline nb::dict weights_by_peer(const std::vector<Share>& shares) {
  nb::dict weights;
  for (const auto& [peer, weight] : shares) weights[nb::int_(peer)] = weight;
  return weights;
}

/// Returns an array that shares ownership of the buffer.
template <class Framework, class Number>
nb::ndarray<Framework, Number> share(const Buffer& buffer,
                                     std::initializer_list<std::size_t> shape) {
  const nb::capsule owner(new Buffer(buffer),
                          [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  const Device device = buffer.device();
  return {buffer.data(),
          shape,
          owner,
          {},
          nb::dtype<Number>(),
          device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value,
          device.index};
}

/// Returns true if the transport's transfers finish only while other threads can take the GIL.
bool is_driven_by_python(const Communicator& world);

void bind_catalogues(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_communicator(nb::module_& module);
void bind_compressors(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_gossipers(nb::module_& module);
void bind_options(nb::module_& module);
void bind_results(nb::module_& module);
void bind_simulation(nb::module_& module);
void bind_snapshots(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_trained_tensors(nb::module_& module);
void bind_transport(nb::module_& module);

}  // namespace gossip::python
