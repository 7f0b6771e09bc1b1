#pragma once

#include <gossip/optimizer.hpp>

#include <string>
#include <vector>

namespace gossip::bench {

/// The tensor sizes of "resnet20", "resnet50", "gpt2" or "flat:ELEMENTS[:TENSORS]".
std::vector<std::size_t> tensor_sizes(const std::string& model);

/// Tensors like a trainer's, with gradients that differ from step to step and from worker to
/// worker. A step's gradient is a shifted window on one pool, so changing it is free.
class Workload {
 public:
  /// Besides "heavy-tailed" there are the two that are hardest for `topk`: "equal", where all
  /// values and gradients are, and "jumping", where every eighth step is a thousand times as long.
  Workload(const std::vector<std::size_t>& sizes, int worker, Device device,
           const std::string& gradients = "heavy-tailed");

  /// Back to the starting values.
  void reset();
  /// Gives the optimizer the next step's gradient.
  void prepare_step(Optimizer& optimizer);
  /// With the next gradient, and it waits for the device.
  StepResult step(Optimizer& optimizer);
  /// Enough for a median, in a few seconds.
  [[nodiscard]] int usual_steps() const;

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] std::size_t elements() const { return values_.size() / sizeof(float); }
  [[nodiscard]] Device device() const { return values_.device(); }
  /// Waits for the work queued on the tensors, so that it can be timed.
  void wait() const;

  /// Rebinds the gradients of anything with `set_gradient`.
  template <class Holder>
  void next_gradient(Holder& holder) {
    const std::size_t shift = next_shift();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const ConstView& first = parameters_[i].gradient;
      holder.set_gradient(i, {first.data + shift, first.size, first.device});
    }
  }

 private:
  std::size_t next_shift();

  bool equal_;
  bool jumps_;
  Buffer values_;
  Buffer pool_;
  std::vector<Parameter> parameters_;
  std::uint64_t step_ = 0;
};

}  // namespace gossip::bench
