// Uses the declarations of <gossip/torch.hpp> in libgossip 0.1. It runs on three ranks, and writes
// into the working directory.
#include <gossip/torch.hpp>

#include <torch/nn/modules/batchnorm.h>

#include <iostream>

int main() {
  gossip::Communicator world = gossip::Communicator::world();
  torch::nn::BatchNorm1d module(2);
  const auto backward = [&] { module(torch::randn({4, 2}) + world.rank()).sum().backward(); };

  const gossip::TorchTensors::Named named = module->named_parameters().pairs();
  gossip::TorchTensors tensors(named, module->named_buffers().pairs());
  TORCH_CHECK(tensors.parameters.size() == 2 && tensors.buffers.size() >= 2);
  TORCH_CHECK(gossip::TorchTensors::handle_of(tensors.current_stream()) == nullptr);
  backward();
  tensors.find_gradients();
  TORCH_CHECK(tensors.parameters[1].gradient.data[0] == 4);
  tensors.clear_gradients();
  tensors.parameters[1].lr_factor = 0.5;

  gossip::TorchOptimizer optimizer(world, tensors, {.overlap = false, .momentum = 0});
  optimizer.set_lr(0.25);
  optimizer.zero_grad();
  backward();
  const gossip::StepResult result = optimizer.step();
  TORCH_CHECK(result.bits_sent > 0 && std::abs(module->bias[0].item<float>() + 0.5) < 1e-6);
  TORCH_CHECK(optimizer.lr() == 0.25 && optimizer.choices().algorithm == "sgp");
  TORCH_CHECK(!optimizer.describe().empty() && optimizer.prepare_peers(2).peers == 2);
  optimizer.set_peers(2);
  optimizer.progress();
  optimizer.raise(1);
  TORCH_CHECK(optimizer.collect_flags() == 1 && optimizer.consensus_distance() < 1e-6);
  optimizer.join();
  {
    const gossip::TorchOptimizer::Averaged average = optimizer.averaged();
    TORCH_CHECK(average.parameters.consensus_distance() < 1e-6);
    const float mean = module->running_mean[0].item<float>();
    TORCH_CHECK(world.all_reduce(mean, gossip::Reduction::max) == mean);
  }
  const std::filesystem::path path = optimizer.save("saved", {.shared = {{"a", "1"}}}, 1);
  optimizer.broadcast_parameters(1);
  optimizer.broadcast_state(1);
  TORCH_CHECK(optimizer.load("saved", {})->path == path);
  optimizer.average_parameters();
  if (world.rank() == 0) std::cout << "all is as in 0.1\n";
}
