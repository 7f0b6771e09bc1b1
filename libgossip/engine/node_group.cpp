#include "libgossip/engine/node_group.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {

NodeGroup::NodeGroup(Communicator members, Channel channel, Tensors& tensors,
                     const BackendRequest& request)
    : members_(std::move(members)),
      channel_(std::move(channel)),
      tensors_(tensors),
      segment_(RingAllReduce::segment_of(members_.rank(), members_.size(),
                                         backend_.layout().elements())),
      slice_backend_(make_backend(check_parameters(parts_), request)),
      slice_(*slice_backend_, parts_) {
  channel_.set_large_chunks(request.large_chunks);
}

std::vector<Parameter> NodeGroup::cut_slice() {
  const Layout& layout = backend_.layout();
  if (layout.elements() < static_cast<std::size_t>(members_.size())) {
    throw InputError(fmt::format("{} parameters cannot be cut into {} slices; use smaller groups",
                                 layout.elements(), members_.size()));
  }
  while (layout.offset(first_tensor_ + 1) <= segment_.first) ++first_tensor_;
  const std::size_t end = segment_.first + segment_.size;
  std::vector<Parameter> parts;
  for (std::size_t i = first_tensor_; layout.offset(i) < end; ++i) {
    const std::size_t from = std::max(layout.offset(i), segment_.first);
    Parameter part = tensors_.parameters()[i];
    part.value.data += from - layout.offset(i);
    part.value.size = std::min(layout.offset(i + 1), end) - from;
    part.shape.clear();
    parts.push_back(part);
  }
  return parts;
}

void NodeGroup::scatter_gradients(Gradients& own, double max_norm, bool& idle, double& lr) {
  pass_.assign(flat(sum_), own.weight / members_.size() * own.vector());
  backend_.run(pass_);
  flags_.set_own(&own, idle);
  ring_.reduce_scatter(sum_, flags_.bytes(), -1);
  if (flags_.any_idle() && !flags_.all_idle())
    lr = members_.all_reduce(idle ? 0 : lr, Reduction::max);
  idle = flags_.all_idle();

  const Vector mean = flat(slice_of(sum_));
  slice_.options().assign(tensors_.options().on_host().subspan(first_tensor_, slice_.size()));
  slice_.gradients().point_into(mean,
                                [&](std::size_t i) { return flags_.any_has(first_tensor_ + i); });
  if (max_norm == 0) return;
  const double squared_norm = members_.all_reduce(slice_backend_->squared_norm(mean));
  slice_backend_->assign(mean, clip_factor(squared_norm, max_norm) * mean);
}

void NodeGroup::scatter_values() { scatter_values_with({}); }

void NodeGroup::scatter_values(bool& idle) {
  flags_.set_own(&tensors_.gradients(), idle);
  scatter_values_with(flags_.bytes());
  idle = flags_.all_idle();
}

void NodeGroup::scatter_values_with(std::span<std::byte> flags) {
  pass_.assign(flat(sum_), 1.0 / members_.size() * tensors_.values());
  backend_.run(pass_);
  ring_.reduce_scatter(sum_, flags, -1);
  slice_backend_->assign(slice_.values(), flat(slice_of(sum_)));
}

void NodeGroup::gather() {
  slice_backend_->assign(flat(slice_of(sum_)), slice_.values());
  ring_.all_gather(sum_, -1);
  tensors_.assign(flat(sum_));
}

}  // namespace gossip
