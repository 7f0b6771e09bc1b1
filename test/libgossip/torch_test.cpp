#include <gossip/simulate.hpp>
#include <gossip/torch.hpp>

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#undef CHECK  // LibTorch's macro clashes with doctest's.

#include "test/libgossip/mock_streams.hpp"
#include "test/support/checks.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

/// A module with tied, frozen, unused and channels-last parameters, and BatchNorm statistics.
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

  void compute_gradient(std::uint64_t seed) {
    const torch::Tensor features = norm(conv(noise({5, 2, 4, 4}, seed))).tanh().mean({2, 3});
    head(head(features)).square().mean().backward();
  }

  void load_weights(std::uint64_t seed) {
    const torch::NoGradGuard untracked;
    for (const auto& each : Network(seed).named_parameters())
      named_parameters()[each.key()].copy_(each.value());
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

template <class AnyOptimizer>
void train(Network& network, AnyOptimizer& optimizer, int steps, int seed) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    network.compute_gradient(100 + seed + step);
    optimizer.step();
  }
}

/// Takes steps without gradients, and returns their warnings.
std::vector<std::string> step_without_gradients(TorchOptimizer& optimizer, int steps) {
  optimizer.zero_grad();
  std::vector<std::string> warnings;
  for (int step = 0; step < steps; ++step)
    std::ranges::copy(optimizer.step().warnings, std::back_inserter(warnings));
  return warnings;
}

}  // namespace

TEST_CASE("a 16-bit module follows its float32 twin bitwise, through a rebuild and a checkpoint") {
  for (const torch::ScalarType type : {torch::kBFloat16, torch::kFloat16}) {
    const ScratchFolder folder;
    simulate(2, [&](const Communicator& world) {
      const auto run = [&](torch::ScalarType stored) {
        Network network(1);
        network.to(type);
        network.to(stored);
        TorchOptimizer optimizer(world, network, {.compressor = "int4", .lr = 1e-3});
        const auto take_steps = [&] {
          for (int step = 0; step < 3; ++step) {
            for (const torch::Tensor& tensor : network.parameters()) {
              if (!tensor.requires_grad()) continue;
              tensor.mutable_grad() = (tensor.detach().to(type) - world.rank()).to(stored);
            }
            optimizer.step();
          }
        };
        take_steps();
        network.head->bias.set_requires_grad(true);
        take_steps();
        const std::filesystem::path path = optimizer.save(folder.path());
        take_steps();
        optimizer.load(path);
        take_steps();
        return network.all().to(type);
      };
      const torch::Tensor expected = run(torch::kFloat32);
      CHECK(torch::equal(run(type), expected));
    });
  }
}

TEST_CASE("one worker's steps match torch::optim::SGD") {
  for (const bool nesterov : {false, true}) {
    simulate(1, [&](const Communicator& world) {
      Network ours(1);
      Network theirs(1);
      const torch::Tensor start = ours.all();
      TorchOptimizer optimizer(
          world, ours, {.lr = 0.1, .momentum = 0.9, .nesterov = nesterov, .weight_decay = 0.01});
      std::vector<torch::Tensor> distinct = theirs.parameters();
      distinct.erase(distinct.begin() + 1);  // This removes the tied parameter.
      torch::optim::SGD reference(
          distinct,
          torch::optim::SGDOptions(0.1).momentum(0.9).nesterov(nesterov).weight_decay(0.01));
      for (int step = 0; step < 10; ++step) {
        optimizer.zero_grad();
        reference.zero_grad();
        ours.compute_gradient(100 + step);
        theirs.compute_gradient(100 + step);
        optimizer.step();
        reference.step();
        CHECK((ours.all() - theirs.all()).abs().max().item<float>() < 1e-6);
      }
      CHECK((ours.all() - start).abs().max().item<float>() > 0.1);
    });
  }
}

TEST_CASE("buffers stay local, are averaged with the model, and are restored by load") {
  const ScratchFolder folder;
  simulate(3, [&](Communicator world) {
    Network network(10 * world.rank());
    TorchOptimizer optimizer(world, network, {.overlap = false});
    CHECK(network.all().equal(Network(0).all()));
    network.compute_gradient(100 + world.rank());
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

TEST_CASE("a module that the optimizer would misread is rejected") {
  simulate(1, [&](const Communicator& world) {
    Network network(1);
    TorchOptimizer optimizer(world, network);
    network.to(torch::kFloat64);
    check_refusal("dense float32", [&] { optimizer.step(); });
    check_refusal("dense float32", [&] { TorchOptimizer(world, network).step(); });
  });
}

TEST_CASE("weights loaded by all workers, or by rank 0 before the first step, are preserved") {
  for (const Options& options :
       {Options{}, Options{.algorithm = "allreduce"}, Options{.slowmo = "2:0.5"},
        Options{.algorithm = "relay-sum", .topology = "chain"}}) {
    simulate(3, [&](const Communicator& world) {
      Network network(1);
      TorchOptimizer optimizer(world, network, options);
      if (world.rank() == 0) network.load_weights(20);
      step_without_gradients(optimizer, 3);
      CHECK(network.all().allclose(Network(20).all()));

      train(network, optimizer, 3, 100 * world.rank());
      network.load_weights(30);
      CHECK(step_without_gradients(optimizer, 4).empty());
      CHECK(network.head->weight.allclose(Network(30).head->weight));
    });
  }
}

TEST_CASE("weights that one worker loads in mid-run are reported, and allreduce keeps one model") {
  simulate(5, [&](const Communicator& world) {
    Network network(1);
    TorchOptimizer optimizer(world, network, {.algorithm = "allreduce"});
    step_without_gradients(optimizer, 2);
    if (world.rank() == 3) network.load_weights(20);
    CHECK(step_without_gradients(optimizer, 30).size() == (world.rank() == 3 ? 1 : 0));
    CHECK(network.all().equal(Network(20).all()));
    step_without_gradients(optimizer, 7 * world.rank());
    optimizer.join();
    CHECK(step_without_gradients(optimizer, 10).empty());
  });
}

TEST_CASE("an edit that one worker undoes changes no result") {
  simulate(2, [&](const Communicator& world) {
    const auto final_weight = [&](bool edits) {
      Network network(1);
      TorchOptimizer optimizer(world, network, {.algorithm = "allreduce"});
      train(network, optimizer, 3, 100 * world.rank());
      if (edits && world.rank() == 0) network.head->weight.detach().neg_().neg_();
      train(network, optimizer, 30, 100 * world.rank());
      return network.head->weight.detach().clone();
    };
    const torch::Tensor expected = final_weight(false);
    CHECK(final_weight(true).equal(expected));
  });
}

TEST_CASE("frozen weights are not sent, and those of any type are broadcast and saved") {
  const ScratchFolder folder;
  simulate(2, [&](const Communicator& world) {
    constexpr std::int64_t size = 100'000;
    Network network(1);
    const torch::Tensor own = torch::full({size}, 1.0F + static_cast<float>(world.rank()));
    const std::array<torch::Tensor, 3> extras{
        network.register_parameter("large", own.clone(), false),
        network.register_parameter("short", own.to(torch::kBFloat16), false),
        network.register_buffer("order", own.to(torch::kLong))};
    TorchOptimizer optimizer(world, network);
    train(network, optimizer, 2, 100 * world.rank());

    const std::uint64_t before = world.bits_sent();
    static_cast<void>(optimizer.averaged());
    optimizer.save(folder.path());
    optimizer.average_parameters();
    CHECK(world.bits_sent() - before < 8 * size);

    for (const torch::Tensor& tensor : extras) {
      CHECK(tensor.eq(1).all().item<bool>());
      tensor.zero_();
    }
    CHECK(optimizer.load(folder.path())->exact);
    for (const torch::Tensor& tensor : extras) CHECK(tensor.eq(1).all().item<bool>());
  });
}

TEST_CASE("freezing, unfreezing and moving keep the momentum, also across a checkpoint") {
  const ScratchFolder folder;
  simulate(2, [&](const Communicator& world) {
    const Options options{.lr = 0.1, .momentum = 0.9};
    auto ours = std::make_unique<Network>(1);
    auto optimizer = std::make_unique<TorchOptimizer>(world, *ours, options);
    Network theirs(1);
    std::vector<torch::Tensor> distinct = theirs.parameters();
    distinct.erase(distinct.begin() + 1);  // This removes the tied parameter.
    torch::optim::SGD reference(distinct, torch::optim::SGDOptions(0.1).momentum(0.9));
    for (int phase = 0; phase < 3; ++phase) {
      for (Network* network : {ours.get(), &theirs}) {
        network->conv->weight.set_requires_grad(phase != 1);
        network->head->bias.set_requires_grad(phase == 2);
      }
      train(*ours, *optimizer, 3, phase);
      train(theirs, reference, 3, phase);
      CHECK(ours->all().allclose(theirs.all(), 1e-5, 1e-5));
      if (phase == 0) {
        ours->conv->to(torch::kFloat64);
        ours->conv->to(torch::kFloat32);
        ours->norm->running_mean.set_data(ours->norm->running_mean.clone());
        continue;
      }
      optimizer->save(folder.path());
      ours = std::make_unique<Network>(50);
      optimizer = std::make_unique<TorchOptimizer>(world, *ours, options);
      CHECK(optimizer->load(folder.path())->step == 3 * (phase + 1));
    }
  });
}

TEST_CASE("every call, and the end of averaged(), is ordered with the current stream") {
  const ScratchFolder folder;
  const MockStreams streams;
  simulate(2, [&](const Communicator& world) {
    // averaged() frees its scratch buffer right after it restores the tensors.
    Options options;
    options.allocator = [](Device device, std::size_t size, Stream /*stream*/) {
      const Buffer memory = Buffer::on_host(size);
      return Buffer({memory.data(), [memory](std::byte*) { MockStreams::log += "free; "; }}, size,
                    device);
    };
    Network network(1);
    TorchOptimizer optimizer(world, network, options);
    train(network, optimizer, 2, world.rank());
    MockStreams::current = 1;
    const std::vector<std::function<void()>> calls{[&] { optimizer.step(); },
                                                   [&] { optimizer.join(); },
                                                   [&] { optimizer.set_peers(1); },
                                                   [&] { optimizer.consensus_distance(); },
                                                   [&] { optimizer.average_parameters(); },
                                                   [&] { optimizer.broadcast_parameters(); },
                                                   [&] { optimizer.broadcast_state(); },
                                                   [&] { optimizer.reset_state(); },
                                                   [&] { optimizer.save(folder.path()); },
                                                   [&] { optimizer.load(folder.path()); }};
    const auto check_log = [](const char* middle) {
      const std::string log = std::exchange(MockStreams::log, "");
      CHECK_MESSAGE((log.starts_with("0 waits for 1; ") &&
                     log.ends_with(middle + std::string("1 waits for 0; "))),
                    log);
      CHECK(MockStreams::current == 1);
    };
    MockStreams::log.clear();
    for (const auto& call : calls) {
      call();
      check_log("");
    }
    {
      const auto average = optimizer.averaged();
      check_log("");
    }
    check_log("free; ");
  });
}

TEST_CASE("state can come from LibTorch's allocator, and changes no result") {
  simulate(2, [](const Communicator& world) {
    const auto final_values = [&](const Allocator& allocator) {
      Network network(1);
      TorchOptimizer optimizer(world, network, {.allocator = allocator});
      train(network, optimizer, 3, 100 * world.rank());
      return network.all();
    };
    const c10::Stream stream = TorchTensors(Network(1)).current_stream();
    CHECK(final_values(torch_detail::allocator_on(stream)).equal(final_values(nullptr)));
  });
}

TEST_CASE("a parameter is averaged when it is frozen") {
  for (const char* const local : {"sgd", "adam"}) {
    simulate(3, [&](Communicator world) {
      Network network(1);
      TorchOptimizer optimizer(world, network, {.compressor = "sign", .local_optimizer = local});
      train(network, optimizer, 3, 100 * world.rank());
      const auto first = [&] { return network.head->weight[0][0].item<float>(); };
      const float mean = world.all_reduce(first()) / 3;
      CHECK(first() != doctest::Approx(mean));
      network.head->weight.set_requires_grad(false);
      train(network, optimizer, 3, 100 * world.rank());
      CHECK(first() == doctest::Approx(mean));
    });
  }
}

TEST_CASE("a module's optimizer saves, evaluates and is rebuilt although a worker fails") {
  constexpr int workers = 3;
  int failed_runs = 0;
  for (std::int64_t call = 40; call < 900; call += 37) {
    const ScratchFolder folder;
    const auto train = [&](const Communicator& world) {
      const torch::nn::Sequential module(torch::nn::Linear(4, 4), torch::nn::BatchNorm1d(4));
      TorchOptimizer optimizer(world, *module, {.on_failure = "continue"});
      std::size_t failures = 0;
      for (int step = 1; step <= 6; ++step) {
        optimizer.zero_grad();
        module.ptr()->forward(torch::randn({8, 4})).square().mean().backward();
        failures += optimizer.step().failed_ranks.size();
        if (step == 1) optimizer.save(folder.path());
        if (step == 2) module->parameters()[1].set_requires_grad(false);
        if (step == 4) CHECK(optimizer.load(folder.path()).value().warnings.size() <= 1);
      }
      CHECK(failures + world.size() == workers);
      const auto average = optimizer.averaged();
      Communicator all = world;
      const std::vector<float> sums = all.all_gather(module->buffers()[0].sum().item<float>());
      CHECK(std::ranges::count(sums, sums[0]) == std::ssize(sums));
      if (world.rank() == 0 && world.size() < workers) ++failed_runs;
    };
    simulate(workers, train, std::nullopt, {{.rank = 0, .call = call}});
  }
  CHECK(failed_runs > 10);
}

}  // namespace gossip::test
