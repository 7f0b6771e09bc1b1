// A model with 16-bit weights and gradients must follow, bitwise, a float32 model whose trainer
// does the rounding itself.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scalar_twins.hpp"
#include "test/support/scratch_file.hpp"

#include <gossip/safetensors.hpp>

namespace gossip::test {
namespace {

using enum DataType;
__extension__ using Float16 = _Float16;

Floats rounded(DataType type, const Floats& values) {
  return type == float32 ? values
                         : scalar::compress(type == bfloat16 ? "bf16" : "fp16", values, {});
}

/// A tensor of any type on the default device. With an odd size it starts at an odd element.
class TypedTensor {
 public:
  TypedTensor(DataType type, std::size_t size)
      : type_(type),
        size_(size),
        memory_(Buffer::on(default_device, (size + 1) * width())
                    .slice(size % 2 * width(), size * width())) {}

  [[nodiscard]] View floats() const {
    return type_ == float32 ? View(memory_.as<float>().data(), size_, default_device) : View();
  }
  [[nodiscard]] HalfView halves() const {
    return type_ == float32 ? HalfView() : HalfView(type_, memory_.data(), size_, default_device);
  }

  /// The type must be able to represent the values exactly.
  void set(const Floats& values) const {
    std::vector<std::uint16_t> halves;
    for (const float value : values) {
      halves.push_back(type_ == float16
                           ? std::bit_cast<std::uint16_t>(static_cast<Float16>(value))
                           : static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16));
    }
    const void* const bytes =
        type_ == float32 ? static_cast<const void*>(values.data()) : halves.data();
    copy_bytes(memory_.data(), bytes, memory_.size(), default_device);
  }

  [[nodiscard]] Floats get() const {
    if (type_ == float32) return fetch(memory_);
    Floats values;
    for (const std::uint16_t half : fetch<std::uint16_t>(memory_)) {
      values.push_back(type_ == float16 ? static_cast<float>(std::bit_cast<Float16>(half))
                                        : std::bit_cast<float>(std::uint32_t{half} << 16));
    }
    return values;
  }

 private:
  [[nodiscard]] std::size_t width() const { return type_ == float32 ? 4 : 2; }

  DataType type_;
  std::size_t size_;
  Buffer memory_;
};

struct Layer {
  DataType weights;
  DataType gradient;
  std::size_t size;
};

std::vector<Layer> small_layers() {
  return {{bfloat16, bfloat16, 22},
          {float16, float16, 7},
          {float32, bfloat16, 5},
          {bfloat16, float32, 8}};
}

/// If `is_twin` is set, all memory is float32, and this class rounds what it reads and writes.
class MixedPrecisionModel {
 public:
  MixedPrecisionModel(std::vector<Layer> layers, int worker, bool is_twin)
      : layers_(std::move(layers)), worker_(worker) {
    for (const auto& [weights, gradient, size] : layers_) {
      const TypedTensor& value = weights_.emplace_back(is_twin ? float32 : weights, size);
      const TypedTensor& slope = gradients_.emplace_back(is_twin ? float32 : gradient, size);
      value.set(rounded(weights, gaussian(size, worker)));
      parameters.push_back({.name = std::to_string(parameters.size()),
                            .value = value.floats(),
                            .gradient = slope.floats(),
                            .half_value = value.halves(),
                            .half_gradient = slope.halves()});
    }
    // One tensor's master copy is the trainer's own, and starts out with unrelated values.
    own_master_.set(Floats(layers_[1].size, 1000));
    if (!is_twin) parameters[1].value = own_master_.floats();
  }

  /// Returns the weights that a forward pass would see.
  [[nodiscard]] Floats weights() const {
    Floats all;
    for (std::size_t i = 0; i < layers_.size(); ++i)
      std::ranges::copy(rounded(layers_[i].weights, weights_[i].get()), std::back_inserter(all));
    return all;
  }

  void compute_gradients() const {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      Floats gradient = rounded(layers_[i].weights, weights_[i].get());
      for (float& value : gradient) value -= static_cast<float>(worker_) / 3;
      gradients_[i].set(rounded(layers_[i].gradient, gradient));
    }
  }

  /// Overwrites one weight of each tensor, with a small integer that it does not hold yet.
  void edit(int value) const {
    for (const TypedTensor& tensor : weights_) {
      Floats values = tensor.get();
      values[value % values.size()] = static_cast<float>(value);
      tensor.set(values);
    }
  }

  std::vector<Parameter> parameters;

 private:
  std::vector<Layer> layers_;
  int worker_;
  std::vector<TypedTensor> weights_;
  std::vector<TypedTensor> gradients_;
  TypedTensor own_master_{float32, layers_[1].size};
};

/// Everything that the workers have observed, by their initial rank.
using Observations = std::vector<std::vector<Floats>>;
using Script = std::function<void(Communicator, MixedPrecisionModel&, std::vector<Floats>& seen)>;

void check_equals_twin(int workers, const Script& script,
                       const std::vector<Layer>& layers = small_layers(),
                       const std::vector<SimulatedFailure>& failures = {}) {
  const auto observe = [&](bool is_twin) {
    Observations seen(workers);
    const auto body = [&](const Communicator& world) {
      MixedPrecisionModel model(layers, world.rank(), is_twin);
      script(world, model, seen[world.rank()]);
    };
    simulate(workers, body, std::nullopt, failures);
    return seen;
  };
  const Observations expected = observe(/*is_twin=*/true);
  REQUIRE_FALSE(expected.back().empty());
  CHECK(observe(/*is_twin=*/false) == expected);
}

void train(Optimizer& optimizer, MixedPrecisionModel& model, int steps, std::vector<Floats>& seen) {
  for (int step = 0; step < steps; ++step) {
    model.compute_gradients();
    optimizer.step();
    seen.push_back(model.weights());
  }
}

/// Returns the synchronous methods, or on a GPU an even sample of them.
std::vector<Options> some_methods(int workers) {
  const std::size_t stride = is_full_run() || !default_device.is_cuda() ? 1 : 11;
  const std::vector<Options> all = every_method(workers);
  std::vector<Options> some;
  for (std::size_t i = 0; i < all.size(); i += stride) {
    if (is_synchronous(all[i])) some.push_back(all[i]);
  }
  return some;
}

}  // namespace

TEST_CASE("16-bit weights follow their master through steps, edits, averages and checkpoints") {
  for (const Options& options : some_methods(2)) {
    INFO(label(options));
    const ScratchFolder folder;
    check_equals_twin(2, [&](const Communicator& world, MixedPrecisionModel& model, auto& seen) {
      Optimizer optimizer(world, model.parameters, options);
      train(optimizer, model, 4, seen);
      model.edit(9);
      train(optimizer, model, 1, seen);
      model.edit(10);
      {
        const AveragedScope average = optimizer.averaged();
        seen.push_back(model.weights());
      }
      seen.push_back(model.weights());
      model.edit(11);
      const std::filesystem::path saved = optimizer.save(folder.path());
      for (const char* name : {"0", "1"})
        seen.push_back(SafetensorsFile(saved / "average.safetensors").floats(name));
      train(optimizer, model, 2, seen);
      optimizer.load(folder.path());
      train(optimizer, model, 2, seen);
      model.edit(12);
      optimizer.reset_state();
      train(optimizer, model, 1, seen);
      optimizer.broadcast_parameters(1);
      train(optimizer, model, 1, seen);
      optimizer.average_parameters();
      train(optimizer, model, 1, seen);
    });
  }
}

TEST_CASE("16-bit tensors of several tiles give the same bits on every instruction set") {
  const std::vector<Layer> layers{{bfloat16, bfloat16, 4700}, {float16, float16, 1537}};
  const Options options{.compressor = "int4", .consensus_stepsize = 0.5, .clip_norm = 5};
  const auto check = [&] {
    check_equals_twin(
        2,
        [&](const Communicator& world, MixedPrecisionModel& model, auto& seen) {
          Optimizer optimizer(world, model.parameters, options);
          train(optimizer, model, 2, seen);
          model.edit(9);
          train(optimizer, model, 1, seen);
        },
        layers);
  };
  default_device.is_cuda() ? check() : on_each_instruction_set(check);
}

TEST_CASE("a mixer takes 16-bit weights, and the trainer's updates of them") {
  for (const Options& options : {Options{.compressor = "int4"}, Options{.group_size = 2}}) {
    check_equals_twin(4, [&](const Communicator& world, MixedPrecisionModel& model, auto& seen) {
      Mixer mixer(world, model.parameters, options);
      for (int step = 0; step < 4; ++step) {
        model.edit(8 + 4 * step + world.rank());
        mixer.mix();
        seen.push_back(model.weights());
      }
    });
  }
}

TEST_CASE("16-bit weights stay with their master when a worker fails") {
  for (Options options : {Options{.algorithm = "allreduce"}, Options{.compressor = "int4"}}) {
    options.on_failure = "continue";
    check_equals_twin(3,
                      [&](const Communicator& world, MixedPrecisionModel& model, auto& seen) {
                        Optimizer optimizer(world, model.parameters, options);
                        train(optimizer, model, 2, seen);
                        model.edit(9);
                        train(optimizer, model, 3, seen);
                      },
                      small_layers(), {{.rank = 0, .step = 3}});
  }
}

TEST_CASE("updates far below the precision of bfloat16 add up, and an overflow flag skips them") {
  simulate(1, [](const Communicator& world) {
    const TypedTensor weights(bfloat16, 4);
    const TypedTensor gradient(bfloat16, 4);
    const Buffer flags = copy_to(default_device, Floats{0, 1});
    weights.set(Floats(4, 1));
    gradient.set(Floats(4, 1));
    Optimizer optimizer(world, {{.name = "w", .half_value = weights.halves()}},
                        {.lr = 0x1p-12, .momentum = 0});
    optimizer.set_half_gradient(0, gradient.halves());
    for (int step = 0; step < 32; ++step)
      optimizer.step_unless({flags.as<float>().data() + step % 2, 1, default_device});
    CHECK(weights.get() == Floats(4, 1 - 0x1p-8F));
  });
}

TEST_CASE("16-bit views that cannot be used are refused") {
  simulate(1, [](const Communicator& world) {
    const TypedTensor halves(float16, 4);
    const TypedTensor floats(float32, 4);
    const TypedTensor shorter(float32, 2);
    const Parameter good{.name = "w", .half_value = halves.halves()};
    const auto refuse = [&](const char* words, const std::vector<Parameter>& parameters) {
      check_refusal(words, [&] { Optimizer(world, parameters); });
    };
    refuse("share memory", {good, good});
    refuse("a master copy of 2",
           {{.name = "w", .value = shorter.floats(), .half_value = halves.halves()}});
    refuse("must be bfloat16 or float16",
           {{.name = "w", .half_value = {float32, floats.floats().data, 4, default_device}}});
    refuse("give only one", {{.name = "w",
                              .gradient = floats.floats(),
                              .half_value = halves.halves(),
                              .half_gradient = halves.halves()}});

    const ScratchFolder folder;
    Optimizer optimizer(world, {{"v", floats.floats()}});
    check_refusal("only a trained parameter",
                  [&] { optimizer.save(folder.path(), {.buffers = {good}}); });
    check_refusal("only a trained parameter", [&] { return to_safetensors({good}); });
  });
}

}  // namespace gossip::test
