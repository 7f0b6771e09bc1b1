// Memory comes as bare addresses. The Python half checks the arrays, and keeps them alive.
#include "binding.hpp"

#include <gossip/buffers.hpp>
#include <gossip/checksum.hpp>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <bit>

namespace gossip::python {
namespace {

using Address = std::uintptr_t;
using Parameters = std::vector<Parameter>;
using Blobs = std::map<std::string, nb::bytes>;

Extras::Values from_blobs(const Blobs& blobs) {
  Extras::Values values;
  for (const auto& [name, blob] : blobs) values[name].assign(blob.c_str(), blob.size());
  return values;
}

template <Extras::Values Restored::* Member>
Blobs blobs_of(const Restored& restored) {
  Blobs blobs;
  for (const auto& [name, text] : restored.*Member)
    blobs.emplace(name, nb::bytes(text.data(), text.size()));
  return blobs;
}

template <class T>
void def_spec(nb::class_<Options>& options, const char* name, SpecOr<T> Options::* member) {
  options.def_prop_rw(
      name, [member](const Options& self) { return (self.*member).text(); },
      [member](Options& self, const std::string& spec) { self.*member = spec; });
}

void bind_options(nb::module_& module) {
  nb::class_<Options> options(module, "Options");
  def_spec(options, "topology", &Options::topology);
  def_spec(options, "mixing", &Options::mixing);
  def_spec(options, "compressor", &Options::compressor);
  options.def(nb::init<>())
      .def_rw("algorithm", &Options::algorithm)
      .def_rw("peers", &Options::peers, nb::arg().none())
      .def_rw("overlap", &Options::overlap)
      .def_rw("staleness", &Options::staleness)
      .def_rw("local_steps", &Options::local_steps)
      .def_rw("slowmo", &Options::slowmo)
      .def_rw("group_size", &Options::group_size)
      .def_rw("consensus_stepsize", &Options::consensus_stepsize, nb::arg().none())
      .def_rw("copies", &Options::copies)
      .def_rw("local_optimizer", &Options::local_optimizer)
      .def_rw("lr", &Options::lr)
      .def_rw("momentum", &Options::momentum)
      .def_rw("nesterov", &Options::nesterov)
      .def_rw("quasi_global", &Options::quasi_global)
      .def_rw("weight_decay", &Options::weight_decay)
      .def_rw("clip_norm", &Options::clip_norm)
      .def_rw("seed", &Options::seed)
      .def_rw("broadcast_parameters", &Options::broadcast_parameters)
      .def_rw("threads", &Options::threads)
      .def_rw("cuda_aware_mpi", &Options::cuda_aware_mpi)
      .def_prop_rw(
          "stream", [](const Options& self) { return std::bit_cast<Address>(self.stream); },
          [](Options& self, Address stream) { self.stream = std::bit_cast<Stream>(stream); })
      .def(
          "check",
          [](const Options& self, int workers, bool for_mixer) {
            check_options(self, workers, for_mixer);
          },
          "workers"_a, "for_mixer"_a, WithoutGil());
}

void bind_tensors(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter")
      .def(
          "__init__",
          [](Parameter* self, const std::string& name, Address address, std::size_t size,
             const std::vector<std::int64_t>& shape, std::optional<int> gpu) {
            const View value{std::bit_cast<float*>(address), size,
                             gpu ? Device::cuda(*gpu) : Device::cpu()};
            new (self) Parameter{name, value, {}, shape};
          },
          "name"_a, "address"_a, "size"_a, "shape"_a, "gpu"_a = nb::none());

  module.def(
      "broadcast",
      [](Communicator& world, const Parameters& tensors, const Options& options) {
        std::vector<float> values = values_of(tensors, options.stream);
        world.broadcast(std::span(values));
        set_values(tensors, values, options.stream);
      },
      "world"_a, "tensors"_a, "options"_a, WithoutGil());
  module.def(
      "average",
      [](Communicator& world, const Parameters& tensors, const Options& options) {
        set_values(tensors, mean_of(world, tensors, options.stream), options.stream);
      },
      "world"_a, "tensors"_a, "options"_a, WithoutGil());
  module.def(
      "checksum",
      [](const Parameters& tensors, const Options& options) {
        return Checksum().add(values_of(tensors, options.stream)).value();
      },
      "tensors"_a, "options"_a, WithoutGil());
}

/// A scope that ends when Python says so.
class LentAverage {
 public:
  explicit LentAverage(Gossiper& gossiper) : scope_(new AveragedScope(gossiper.averaged())) {}
  void close() { scope_.reset(); }

 private:
  std::unique_ptr<AveragedScope> scope_;
};

/// The library's classes, which have no virtual destructor, with what Python adds to them.
template <class Kind>
struct Engine : Kind {
  Engine(const Communicator& world, const Parameters& given, const Options& options)
      : Kind(world, given, options), parameters(given) {}

  Parameters parameters;
};

template <class Kind>
nb::class_<Engine<Kind>> bind_engine(nb::module_& module, const char* name) {
  using Self = Engine<Kind>;
  nb::class_<Self> engine(module, name);
  engine
      .def(nb::init<const Communicator&, const Parameters&, const Options&>(), "world"_a,
           "parameters"_a, "options"_a, WithoutGil())
      .def(
          "join", [](Self& self) { return self.join(); }, WithoutGil())
      .def("raise_flags", &Self::raise, "flags"_a)
      .def("set_peers", &Self::set_peers, "peers"_a, WithoutGil())
      .def(
          "lend_average", [](Self& self) { return LentAverage(self); }, WithoutGil())
      .def("average_parameters", &Self::average_parameters, WithoutGil())
      .def("consensus_distance", &Self::consensus_distance, WithoutGil())
      .def("describe", &Self::describe)
      .def("load", &Self::load, "folder"_a, "buffers"_a, WithoutGil())
      .def(
          "save",
          [](Self& self, const std::filesystem::path& folder, const Blobs& shared, const Blobs& own,
             const Parameters& buffers, int keep) {
            const Extras extras{from_blobs(shared), from_blobs(own), buffers};
            const nb::gil_scoped_release released;
            return self.save(folder, extras, keep);
          },
          "folder"_a, "shared"_a, "own"_a, "buffers"_a, "keep"_a);
  return engine;
}

StepResult step(Engine<Optimizer>& self, double lr, const std::vector<Address>& gradients) {
  self.set_lr(lr);
  for (std::size_t i = 0; i < self.parameters.size(); ++i) {
    const View& value = self.parameters[i].value;
    const auto* const data = std::bit_cast<const float*>(gradients.at(i));
    self.set_gradient(i, {data, data == nullptr ? 0 : value.size, value.device});
  }
  return self.step();
}

}  // namespace

void bind_gossipers(nb::module_& module) {
  bind_options(module);
  bind_tensors(module);
  nb::class_<LentAverage>(module, "LentAverage").def("close", &LentAverage::close, WithoutGil());
  nb::class_<StepResult>(module, "StepResult")
      .def_ro("bits_sent", &StepResult::bits_sent)
      .def_ro("seconds_waited", &StepResult::seconds_waited)
      .def_ro("flags", &StepResult::flags);
  nb::class_<Restored>(module, "Restored")
      .def_ro("path", &Restored::path)
      .def_ro("step", &Restored::step)
      .def_ro("workers", &Restored::workers)
      .def_ro("exact", &Restored::exact)
      .def_ro("warnings", &Restored::warnings)
      .def_prop_ro("shared", &blobs_of<&Restored::shared>)
      .def_prop_ro("own", &blobs_of<&Restored::own>);

  bind_engine<Mixer>(module, "Mixer").def("mix", &Mixer::mix, WithoutGil());
  bind_engine<Optimizer>(module, "Optimizer")
      .def("step", &step, "lr"_a, "gradients"_a, WithoutGil())
      .def("lr", &Optimizer::lr)
      .def(
          "set_rates",
          [](Engine<Optimizer>& self, std::size_t index, double lr_factor, double weight_decay,
             double momentum) { self.set_rates(index, {lr_factor, weight_decay, momentum}); },
          "index"_a, "lr_factor"_a, "weight_decay"_a, "momentum"_a)
      .def("torch_momentum", [](const Engine<Optimizer>& self) {
        const Buffer momentum = self.momentum();
        return momentum.size() == 0 ? std::nullopt
                                    : std::optional(share<nb::pytorch, float>(
                                          momentum, {momentum.size() / sizeof(float)}));
      });
}

}  // namespace gossip::python
