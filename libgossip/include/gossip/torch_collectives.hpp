// Broadcasts and averages of LibTorch tensors of any type, for <gossip/torch.hpp>. A tensor that
// all workers agree on is not sent.
#pragma once

#include <gossip/buffers.hpp>
#include <gossip/torch_tensors.hpp>
#include <gossip/util/checksum.hpp>

namespace gossip::torch_detail {

using Named = TorchTensors::Named;

/// Returns the elements in row-major order.
inline std::string bytes_of(const torch::Tensor& tensor) {
  const torch::Tensor dense = tensor.detach().cpu().contiguous();
  return {static_cast<const char*>(dense.data_ptr()), dense.nbytes()};
}

/// Writes without autograd tracking. An equal tensor is skipped, because it may be read-only.
inline void overwrite(const torch::Tensor& tensor, std::string bytes) {
  if (bytes == bytes_of(tensor)) return;
  tensor.variable_data().copy_(torch::from_blob(bytes.data(), tensor.sizes(), tensor.dtype()));
}

inline std::uint32_t checksum(const Named& tensors) {
  Checksum sum;
  for (const auto& [name, tensor] : tensors) sum.add(bytes_of(tensor));
  return sum.value();
}

/// Collective. Returns the tensors whose values are not the same on all workers.
inline Named differing(Communicator& world, const Named& tensors) {
  if (world.size() == 1) return {};
  Communicator::NamedValues values{{"the number of tensors", std::to_string(tensors.size())}};
  std::vector<std::uint32_t> lowest;
  for (const auto& [name, tensor] : tensors) {
    values.emplace_back("tensor '" + name + "'",
                        c10::str(name, ": ", tensor.scalar_type(), " ", tensor.sizes()));
    lowest.push_back(checksum({{name, tensor}}));
  }
  world.require_agreement(values);
  std::vector<std::uint32_t> highest = lowest;
  world.all_reduce(std::span(lowest), Reduction::min);
  world.all_reduce(std::span(highest), Reduction::max);
  Named found;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (lowest[i] != highest[i]) found.push_back(tensors[i]);
  }
  return found;
}

/// Collective.
inline void broadcast(Communicator& world, const torch::Tensor& tensor, int root) {
  std::string bytes = bytes_of(tensor);
  world.broadcast(bytes, root);
  overwrite(tensor, std::move(bytes));
}

/// Collective.
inline void broadcast(Communicator& world, const Named& tensors, int root) {
  for (const auto& [name, tensor] : differing(world, tensors)) broadcast(world, tensor, root);
}

/// Collective. Integers, such as the count of batches in batch norm, have no mean and take rank 0's
/// value.
inline void average(Communicator& world, const Named& tensors) {
  for (const auto& [name, tensor] : differing(world, tensors)) {
    if (!tensor.is_floating_point()) {
      world.retry_on_failure([&, &integers = tensor] { broadcast(world, integers, 0); });
      continue;
    }
    const torch::Tensor sum = torch::empty(tensor.sizes(), torch::kFloat64).copy_(tensor.detach());
    world.all_reduce(std::span(sum.data_ptr<double>(), static_cast<std::size_t>(sum.numel())));
    overwrite(tensor, bytes_of((sum / world.size()).to(tensor.scalar_type())));
  }
}

}  // namespace gossip::torch_detail
