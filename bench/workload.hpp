#pragma once

#include <gossip/buffer.hpp>
#include <gossip/optimizer.hpp>

#include <string>
#include <vector>

namespace gossip::bench {

/// The tensor sizes of "resnet20", "resnet50", or "flat:ELEMENTS[:TENSORS]".
std::vector<std::size_t> tensor_sizes(const std::string& model);

/// Tensors like a trainer's, with heavy-tailed gradients that differ from step to step and from
/// worker to worker. A step's gradient is a shifted window on one pool, so changing it is free.
class Workload {
 public:
  Workload(const std::vector<std::size_t>& sizes, int worker, Device device);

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

  Buffer values_;
  Buffer pool_;
  std::vector<Parameter> parameters_;
  std::uint64_t step_ = 0;
};

}  // namespace gossip::bench
