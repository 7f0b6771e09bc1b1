// Memory is passed as raw addresses. The Python code checks the arrays, and keeps them alive.
#include "binding.hpp"
#include "shutdown.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <bit>

namespace gossip::python {
namespace {

TrainerState::Values from_blobs(const Blobs& blobs) {
  TrainerState::Values values;
  for (const auto& [name, blob] : blobs) values[name].assign(blob.c_str(), blob.size());
  return values;
}

/// An AveragedScope that ends at `close`, since Python has no deterministic destructors.
class PythonAveragedScope {
 public:
  explicit PythonAveragedScope(Gossiper& gossiper)
      : scope_(new AveragedScope(gossiper.averaged())) {}
  void close() { scope_.reset(); }

 private:
  std::unique_ptr<AveragedScope> scope_;
};

/// Extends Optimizer or Mixer with the state that the binding needs.
template <class Kind>
struct Engine : Kind {
  Engine(const Communicator& world, const Parameters& given, const Options& options)
      : Kind(world, given, options), parameters(given), needs_gil(is_driven_by_python(world)) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() {
    // Python calls this with the GIL held, so it must not wait. The transport finishes the
    // transfers.
    if (needs_gil && !is_closed) this->abandon();
    if (may_have_requests) destroy_at_exit(serial, std::make_shared<Kind>(std::move(as_kind())));
  }

  Kind& as_kind() { return *this; }

  Parameters parameters;
  bool needs_gil;
  bool is_closed = false;
  std::uint64_t serial = next_serial();
  bool asynchronous = this->resolved_options().asynchronous;
  /// True while the library's destructor would be collective.
  bool may_have_requests = false;
};

/// Does for a simulated worker what the exit of the process does under MPI. An asynchronous engine
/// that has not joined answers its peers until all have got here, and cannot be used afterwards.
template <class Kind>
void end_with_worker(nb::pointer_and_handle<Engine<Kind>> engine, bool has_raised) {
  if (!std::exchange(engine.p->may_have_requests, false)) return;
  if (has_raised) return engine.p->abandon();
  engine.p->is_closed = true;
  std::optional<Kind> last(std::move(engine.p->as_kind()));
  nb::inst_destruct(engine.h);
  const LeavePython released;
  last.reset();
}

template <class Kind>
nb::class_<Engine<Kind>> bind_engine(nb::module_& module, const char* name) {
  using Self = Engine<Kind>;
  nb::class_<Self> engine(module, name);
  engine
      .def(nb::init<const Communicator&, const Parameters&, const Options&>(), "world"_a,
           "parameters"_a, "options"_a, WithoutGil())
      .def(
          "join",
          [](Self& self) {
            StepResult result = self.join();
            self.may_have_requests = false;
            return result;
          },
          WithoutGil())
      .def(
          "close",
          [](Self& self) {
            const std::uint32_t flags = self.collect_flags();
            self.may_have_requests = false;
            self.is_closed = true;
            const Kind destroyed_now(std::move(self.as_kind()));
            return flags;
          },
          WithoutGil())
      .def("end_with_worker", &end_with_worker<Kind>, "has_raised"_a)
      .def("set_step", &Self::set_step, "step"_a)
      .def("reset_state", &Self::reset_state, WithoutGil())
      .def("broadcast_parameters", &Self::broadcast_parameters, "root"_a, WithoutGil())
      .def("resolved_options", &Self::resolved_options)
      .def("raise_flags", &Self::raise, "flags"_a)
      .def("set_peers", &Self::set_peers, "peers"_a, WithoutGil())
      .def(
          "averaged", [](Self& self) { return PythonAveragedScope(self); }, WithoutGil())
      .def("average_parameters", &Self::average_parameters, WithoutGil())
      .def("consensus_distance", &Self::consensus_distance, WithoutGil())
      .def("describe", &Self::describe)
      .def("load", &Self::load, "folder"_a, "buffers"_a, WithoutGil())
      .def(
          "save",
          [](Self& self, const std::filesystem::path& folder, const Blobs& shared, const Blobs& own,
             const Parameters& buffers, int keep) {
            const TrainerState trainer_state{from_blobs(shared), from_blobs(own), buffers};
            const LeavePython released;
            return self.save(folder, trainer_state, keep);
          },
          "folder"_a, "shared"_a, "own"_a, "buffers"_a, "keep"_a);
  return engine;
}

StepResult mix(Engine<Mixer>& self) {
  self.may_have_requests = self.asynchronous;
  return self.mix();
}

void make_gradients(Gradients* self, const std::vector<Address>& addresses) {
  new (self) Gradients();
  for (const Address address : addresses) self->entries.push_back({address, DataType::float32});
}

StepResult step(Engine<Optimizer>& self, const Gradients& gradients, Address skip_flag) {
  self.may_have_requests = self.asynchronous;
  for (std::size_t i = 0; i < self.parameters.size(); ++i) {
    const View& value = self.parameters[i].value;
    const Gradient& gradient = gradients.entries.at(i);
    const auto* const data = std::bit_cast<const float*>(gradient.address);
    const std::size_t size = data == nullptr ? 0 : value.size;
    if (gradient.type == DataType::float32) {
      self.set_gradient(i, {data, size, value.device});
    } else {
      self.set_half_gradient(i, {gradient.type, data, size, value.device});
    }
  }
  if (skip_flag == 0) return self.step();
  const Device device = self.parameters.front().value.device;
  return self.step_unless({std::bit_cast<const float*>(skip_flag), 1, device});
}

template <class Number>
nb::ndarray<nb::pytorch, Number> as_tensor(const Buffer& buffer) {
  return share<nb::pytorch, Number>(buffer, {buffer.size() / sizeof(Number)});
}

}  // namespace

void bind_gossipers(nb::module_& module) {
  nb::class_<Gradients>(module, "Gradients").def("__init__", &make_gradients, "addresses"_a);
  nb::class_<PythonAveragedScope>(module, "AveragedScope")
      .def("close", &PythonAveragedScope::close, WithoutGil());

  bind_engine<Mixer>(module, "Mixer").def("mix", &mix, WithoutGil());
  bind_engine<Optimizer>(module, "Optimizer")
      .def("step", &step, "gradients"_a, "skip_flag"_a = 0, WithoutGil())
      .def("update_step_counts", &Optimizer::update_step_counts, WithoutGil())
      .def("broadcast_state", &Optimizer::broadcast_state, "root"_a, WithoutGil())
      .def("lr", &Optimizer::lr)
      .def("set_lr", &Optimizer::set_lr, "lr"_a)
      .def("set_batch_weight", &Optimizer::set_batch_weight, "weight"_a)
      .def("parameter_options", &Optimizer::parameter_options, "index"_a)
      .def("set_lr_factor", &Optimizer::set_lr_factor, "index"_a, "factor"_a)
      .def("set_weight_decay", &Optimizer::set_weight_decay, "index"_a, "weight_decay"_a)
      .def("set_momentum", &Optimizer::set_momentum, "index"_a, "momentum"_a)
      .def(
          "set_adam",
          [](Engine<Optimizer>& self, std::size_t index, double beta1, double beta2,
             double epsilon) { self.set_adam(index, {beta1, beta2, epsilon}); },
          "index"_a, "beta1"_a, "beta2"_a, "epsilon"_a)
      .def("torch_momentum",
           [](const Engine<Optimizer>& self) {
             const Buffer momentum = self.momentum();
             return momentum.size() == 0 ? std::nullopt : std::optional(as_tensor<float>(momentum));
           })
      .def("torch_adam_state", [](const Engine<Optimizer>& self) {
        const auto [first, second, steps] = self.adam_state();
        return steps.size() == 0
                   ? std::nullopt
                   : std::optional(std::tuple(as_tensor<float>(first), as_tensor<float>(second),
                                              as_tensor<double>(steps)));
      });
}

}  // namespace gossip::python
