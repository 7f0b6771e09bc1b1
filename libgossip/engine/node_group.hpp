#pragma once

#include "libgossip/exchange/gradient_flags.hpp"
#include "libgossip/exchange/ring_all_reduce.hpp"

namespace gossip {

/// Consecutive ranks that act as one worker. They reduce-scatter, each steps and gossips its own
/// slice of the model, and they all-gather.
class NodeGroup {
 public:
  /// It does not communicate. The channel connects the members.
  NodeGroup(Communicator members, Channel channel, Tensors& tensors, const BackendRequest& request);

  /// Returns the whole model.
  [[nodiscard]] Tensors& tensors() const { return tensors_; }
  /// Returns this member's slice as a model of its own. Its values are the trainer's memory.
  [[nodiscard]] Tensors& slice() { return slice_; }
  /// Returns the position in the whole model of the slice's first tensor.
  [[nodiscard]] std::size_t first_tensor() const { return first_tensor_; }
  /// Returns this member's part of a whole flat model.
  [[nodiscard]] Buffer slice_of(const Buffer& model) const { return ring_.own_segment(model); }

  /// Sets the slice's gradient to the members' mean, clipped unless `max_norm` is 0. Afterwards
  /// `idle` says whether all members are idle, and `lr` is that of those who are not.
  void scatter_gradients(Gradients& own, double max_norm, bool& idle, double& lr);
  /// Sets the slice's values to the members' mean.
  void scatter_values();
  /// Does the same. Afterwards `idle` says whether all members are idle.
  void scatter_values(bool& idle);
  /// Gives every member every slice.
  void gather();

  /// Stages added here run with the next scatter, on the entire model.
  [[nodiscard]] Pass& pass() { return pass_; }
  [[nodiscard]] Communicator& members() { return members_; }
  [[nodiscard]] const Channel& channel() const { return channel_; }

 private:
  std::vector<Parameter> cut_slice();
  void scatter_values_with(std::span<std::byte> flags);

  Communicator members_;
  Channel channel_;
  Tensors& tensors_;
  Backend& backend_ = tensors_.backend();
  RingAllReduce::Segment segment_;
  std::size_t first_tensor_ = 0;  // The slice starts inside this tensor.
  std::vector<Parameter> parts_ = cut_slice();
  std::unique_ptr<Backend> slice_backend_;
  Tensors slice_;
  Buffer sum_ = backend_.allocate(backend_.layout().bytes());
  GradientFlags flags_{backend_.layout().tensors()};
  RingAllReduce ring_{
      backend_, channel_, members_.rank(), members_.size(), {.flag_bytes = flags_.bytes().size()}};
  Pass pass_;
};

}  // namespace gossip
