#include <gossip/simulate.hpp>
#include <gossip/torch.hpp>

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#undef CHECK  // LibTorch's

#include "test/support/checks.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

/// It has tied, frozen, unused and channels-last parameters, and statistics.
struct Network : torch::nn::Module {
  explicit Network(std::uint64_t seed) {
    for (const torch::Tensor& tensor : parameters()) tensor.set_data(noise(tensor.sizes(), seed++));
    register_parameter("tied", head->weight);
    conv->weight.set_data(conv->weight.contiguous(torch::MemoryFormat::ChannelsLast));
    head->bias.set_requires_grad(false);
  }

  static torch::Tensor noise(torch::IntArrayRef shape, std::uint64_t seed) {
    return torch::tensor(gaussian(c10::multiply_integers(shape), seed)).view(shape) / 2;
  }

  void take_gradient(std::uint64_t seed) {
    const torch::Tensor features = norm(conv(noise({5, 2, 4, 4}, seed))).tanh().mean({2, 3});
    head(head(features)).square().mean().backward();
  }

  [[nodiscard]] torch::Tensor all() const {
    std::vector<torch::Tensor> flat{norm->running_mean, norm->running_var};
    for (const torch::Tensor& tensor : parameters()) flat.push_back(tensor.detach().flatten());
    return torch::cat(flat);
  }

  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d(2, 3, 3));
  torch::nn::BatchNorm2d norm = register_module("norm", torch::nn::BatchNorm2d(3));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(3, 3));
  torch::Tensor unused = register_parameter("unused", torch::empty(4));
};

}  // namespace

TEST_CASE("one worker's steps are those of torch::optim::SGD") {
  for (const bool nesterov : {false, true}) {
    simulate(1, [&](const Communicator& world) {
      Network ours(1);
      Network theirs(1);
      const torch::Tensor start = ours.all();
      TorchOptimizer optimizer(
          world, ours, {.lr = 0.1, .momentum = 0.9, .nesterov = nesterov, .weight_decay = 0.01});
      std::vector<torch::Tensor> distinct = theirs.parameters();
      distinct.erase(distinct.begin() + 1);  // the tied one
      torch::optim::SGD reference(
          distinct,
          torch::optim::SGDOptions(0.1).momentum(0.9).nesterov(nesterov).weight_decay(0.01));
      for (int step = 0; step < 10; ++step) {
        optimizer.zero_grad();
        reference.zero_grad();
        ours.take_gradient(100 + step);
        theirs.take_gradient(100 + step);
        optimizer.step();
        reference.step();
        CHECK((ours.all() - theirs.all()).abs().max().item<float>() < 1e-6);
      }
      CHECK((ours.all() - start).abs().max().item<float>() > 0.1);
    });
  }
}

TEST_CASE("statistics stay local, are averaged with the model, and come back from a checkpoint") {
  const ScratchFolder folder;
  simulate(3, [&](Communicator world) {
    Network network(10 * world.rank());
    TorchOptimizer optimizer(world, network, {.overlap = false});
    CHECK(network.all().equal(Network(0).all()));
    network.take_gradient(100 + world.rank());
    CHECK(optimizer.step().bits_sent == 64 + 32 * (4 + 9 + 57 + 6));

    const torch::Tensor own = network.all();
    const float mean = world.all_reduce(own[0].item<float>()) / 3;
    CHECK(own[0].item<float>() != doctest::Approx(mean));
    {
      const auto average = optimizer.averaged();
      CHECK(network.all()[0].item<float>() == doctest::Approx(mean));
      CHECK(network.head->bias.equal(Network(0).head->bias));
    }
    CHECK(network.all().equal(own));
    optimizer.save(folder.path());
    optimizer.average_parameters();
    CHECK(network.all()[0].item<float>() == doctest::Approx(mean));
    optimizer.load(folder.path());
    CHECK(network.all().equal(own));
  });
}

TEST_CASE("a module that the optimizer would misread is refused") {
  simulate(1, [&](const Communicator& world) {
    Network network(1);
    TorchOptimizer optimizer(world, network);
    network.to(torch::kFloat64);
    check_refusal("has moved", [&] { optimizer.step(); });
    check_refusal("dense float32", [&] { TorchOptimizer(world, network).step(); });
    network.head->bias.set_requires_grad(true);
    check_refusal("thawed", [&] { optimizer.step(); });
  });
}

}  // namespace gossip::test
