// The checks that a PyTorch optimizer makes of every tensor in every step. In Python they would
// take several times as long as the step of a model with small tensors.
#include "binding.hpp"
#include "torch_reader.hpp"

#include <algorithm>
#include <unordered_map>

namespace gossip::python {
namespace {

/// The tensors of one engine, with the memory and the versions that they had.
class TrainedTensors {
 public:
  explicit TrainedTensors(nb::tuple tensors) : tensors_(std::move(tensors)) {
    for (const nb::handle tensor : tensors_) {
      const std::int64_t version = reader_.version_of(tensor);
      const std::optional<TensorMemory> memory = reader_.memory_of(reader_.local(tensor));
      if (!memory) throw InputError("a trained tensor must be dense float32, bfloat16 or float16");
      index_of_[tensor.ptr()] = records_.size();
      records_.push_back({tensor,
                          version,
                          memory->address,
                          memory->type,
                          memory->gpu,
                          {memory->shape.begin(), memory->shape.end()},
                          {memory->strides.begin(), memory->strides.end()}});
    }
  }

  [[nodiscard]] bool contains(nb::handle tensor) const { return index_of_.contains(tensor.ptr()); }

  /// Returns true if the groups list exactly the trained tensors, and none of them has moved.
  /// Empty tensors and repeats do not count, nor do frozen ones if `skip_frozen` is set.
  bool are(const nb::list& groups, bool skip_frozen) {
    is_listed_.assign(records_.size(), 0);
    std::size_t index = 0;
    for (const nb::handle group : groups) {
      for (const nb::handle tensor : group) {
        if (skip_frozen && !reader_.requires_grad(tensor)) continue;
        const nb::object local = reader_.local(tensor);
        if (find(tensor, index)) {
          if (!records_[index].is_at(reader_.memory_of(local))) return false;
          is_listed_[index++] = 1;
        } else if (nb::cast<std::int64_t>(local.attr("numel")()) > 0) {
          return false;
        }
      }
    }
    return std::ranges::count(is_listed_, 0) == 0;
  }

  /// Returns how often the tensors have been changed in place since the last call.
  std::int64_t take_writes() {
    std::int64_t writes = 0;
    for (Record& record : records_) {
      const std::int64_t version = reader_.version_of(record.tensor);
      writes += std::max<std::int64_t>(version - std::exchange(record.version, version), 0);
    }
    return writes;
  }

  /// Keeps one write to each tensor from counting, without reading the versions.
  void ignore_one_write() {
    for (Record& record : records_) ++record.version;
  }

  /// Returns the tensors' gradients. One that the engine cannot read in place is replaced by
  /// `convert(index, gradient)`, as is any of float16 if `convert_float16` is set.
  Gradients gradients(const nb::callable& convert, bool convert_float16) {
    std::vector<Gradient> gradients;
    gradients.reserve(records_.size());
    for (const Record& record : records_) {
      std::optional<Gradient> gradient = in_place(record, reader_.gradient_of(record.tensor));
      if (!gradient || (convert_float16 && gradient->type == DataType::float16))
        gradient = in_place(record, convert(gradients.size(), reader_.gradient_of(record.tensor)));
      gradients.push_back(std::move(gradient.value()));
    }
    return {std::move(gradients)};
  }

  /// Shows the tensors to the garbage collector, since their hooks may refer to the optimizer.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<TrainedTensors>(self)->tensors_.ptr());
    return 0;
  }

 private:
  struct Record {
    nb::handle tensor;
    std::int64_t version;
    Address address;
    DataType type;
    int gpu;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;

    [[nodiscard]] bool has_layout_of(const TensorMemory& memory) const {
      if (memory.gpu != gpu || memory.shape.size() != shape.size()) return false;
      for (std::size_t i = 0; i < shape.size(); ++i) {
        if (memory.shape[i] != shape[i] || memory.strides[i] != strides[i]) return false;
      }
      return true;
    }
    [[nodiscard]] bool is_at(const std::optional<TensorMemory>& memory) const {
      return memory && memory->address == address && memory->type == type && has_layout_of(*memory);
    }
  };

  /// Sets `index` to that of a trained tensor. Its old value is a guess, which is usually right.
  bool find(nb::handle tensor, std::size_t& index) const {
    if (index < records_.size() && records_[index].tensor.is(tensor)) return true;
    const auto entry = index_of_.find(tensor.ptr());
    if (entry != index_of_.end()) index = entry->second;
    return entry != index_of_.end();
  }

  std::optional<Gradient> in_place(const Record& record, nb::handle gradient) {
    if (gradient.is_none()) return Gradient();
    nb::object local = reader_.local(gradient);
    if (reader_.is_negated(local)) return std::nullopt;
    const std::optional<TensorMemory> memory = reader_.memory_of(local);
    // A tensor of zeros may have no memory, which the engine would take for a missing gradient.
    const bool is_readable = memory && memory->address != 0 && record.has_layout_of(*memory) &&
                             (memory->type == record.type || memory->type == DataType::float32);
    if (!is_readable) return std::nullopt;
    return Gradient{memory->address, memory->type, std::move(local)};
  }

  nb::tuple tensors_;
  TorchReader reader_;
  std::vector<Record> records_;
  std::unordered_map<PyObject*, std::size_t> index_of_;
  std::vector<std::uint8_t> is_listed_;
};

}  // namespace

void bind_trained_tensors(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_tp_traverse, reinterpret_cast<void*>(&TrainedTensors::traverse)}, {0, nullptr}}};
  nb::class_<TrainedTensors>(module, "TrainedTensors", nb::type_slots(slots.data()))
      .def(nb::init<nb::tuple>(), "tensors"_a)
      .def("__contains__", &TrainedTensors::contains, "tensor"_a)
      .def("are", &TrainedTensors::are, "groups"_a, "skip_frozen"_a)
      .def("take_writes", &TrainedTensors::take_writes)
      .def("ignore_one_write", &TrainedTensors::ignore_one_write)
      .def("gradients", &TrainedTensors::gradients, "convert"_a, "convert_float16"_a);
}

}  // namespace gossip::python
