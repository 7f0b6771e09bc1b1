// Where device memory comes from, and when it is freed.
#include "libgossip/backend/backend.hpp"
#include "test/cuda/unsynchronised.hpp"
#include "test/emulator/emulator.hpp"

#include <gossip/cuda.hpp>

namespace gossip::test {
namespace {

constexpr std::size_t elements = 20'000;
constexpr std::size_t model_bytes = elements * sizeof(float);

/// Queues a kernel that notes whether the buffer is still allocated when it runs.
std::shared_ptr<const bool> queue_reader(const Buffer& buffer, Stream stream) {
  auto found_it = std::make_shared<bool>(false);
  cuda::check(
      emulator::queue_kernel(
          stream, [found_it, data = buffer.data()] { *found_it = emulator::is_allocated(data); }),
      "queueing a reader");
  return found_it;
}

/// Reuses memory in stream order without waiting, as PyTorch's caching allocator does.
class Pool {
 public:
  Allocator allocator() {
    return [this](Device device, std::size_t size, Stream stream) {
      std::byte* const data =
          memory_.data() + std::exchange(end_, end_ + ceil_div(size, 256) * 256);
      in_use += size;
      peak = std::max(peak, in_use);
      const auto reuse = [this, size, stream](std::byte* bytes) {
        in_use -= size;
        CHECK(cudaMemsetAsync(bytes, 0xFF, size, stream) == cudaSuccess);
      };
      return Buffer({data, reuse}, size, device);
    };
  }

  std::size_t in_use = 0;
  std::size_t peak = 0;

 private:
  Buffer memory_ = Buffer::on(default_device, 20 * model_bytes);
  std::size_t end_ = 0;
};

}  // namespace

TEST_CASE("memory is freed after the queued work, also when its stream or back end has gone") {
  cuda::select(default_device);
  for (const bool outlives : {false, true}) {
    for (int kind = 0; kind < 4; ++kind) {
      INFO("kind ", kind, ", outlives its stream ", outlives);
      auto stream = cuda::make_stream();
      auto backend = make_backend(Layout({8}), {default_device, stream.get()});
      Buffer buffer = kind == 0   ? backend->allocate(8)
                      : kind == 1 ? backend->allocate_shared(8)
                      : kind == 2 ? cuda::allocate(default_device, 8, stream.get())
                                  : cuda::allocate_pinned(8);
      if (outlives) {
        backend.reset();
        stream = cuda::make_stream();
      }
      const auto found_it = queue_reader(buffer, stream.get());
      if (outlives) stream.reset();
      buffer = {};
      CHECK(*found_it);
    }
  }
}

TEST_CASE("freeing memory leaves the current GPU, and another stream's capture, as they are") {
  const auto backend = make_backend(Layout({8}), {Device::cuda(1)});
  Buffer buffer = backend->allocate(8);
  cuda::select(Device::cuda(0));
  const auto stream = cuda::make_stream();
  const std::size_t before = emulator::allocated_bytes();
  emulator::begin_capture(stream.get());
  buffer = {};
  CHECK(emulator::end_capture(stream.get()));
  CHECK(emulator::allocated_bytes() == before - 8);
  int current = -1;
  CHECK((cudaGetDevice(&current) == cudaSuccess && current == 0));
}

TEST_CASE("a transfer that outlives its back end keeps its memory until the copies have run") {
  Pool pool;
  BackendRequest request{.device = default_device, .allocator = pool.allocator()};
  auto backend = make_backend(Layout({8}), request);
  const std::size_t of_backend = pool.in_use;
  TransferBuffer send = backend->outbound(backend->allocate(1024));
  TransferBuffer receive = backend->inbound(backend->allocate(2048));
  receive.ready_event->arrived(2048);
  CHECK(pool.in_use - of_backend == 3072);
  backend.reset();
  CHECK(pool.in_use == 3072);
  send = {};
  receive = {};
  CHECK(pool.in_use == 0);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);  // A copy from freed memory would abort here.
}

TEST_CASE("state and messages come from the allocator, and averaged() takes one more model") {
  const auto run = [](const Communicator& world, Pool* pool) {
    const Unsynchronised trainer({elements}, world.rank(), default_device);
    Optimizer optimizer(world, trainer.parameters(),
                        {.allocator = pool != nullptr ? pool->allocator() : nullptr});
    for (int step = 0; step < 2; ++step) optimizer.step();
    const std::size_t steady = pool != nullptr ? pool->in_use : 0;
    static_cast<void>(optimizer.averaged());
    if (pool != nullptr) {
      CHECK(steady >= 3 * model_bytes);  // The momentum, and a message in each direction.
      CHECK(pool->peak == steady + model_bytes);
      CHECK(pool->in_use == steady);
    }
    optimizer.step();
    return fetch(trainer.z());
  };
  simulate(2, [&](const Communicator& world) {
    Pool pool;
    CHECK(same_bits(run(world, &pool), run(world, nullptr)));
    CHECK(pool.in_use == 0);
  });
}

TEST_CASE("fragments divide the device and pinned memory that messages take") {
  constexpr int fragments = 4;
  for (const char* algorithm : {"sgp", "choco", "allreduce", "ef-allreduce"}) {
    const auto bytes_beside_state = [&](int count) {
      std::size_t bytes = 0;
      simulate(2, [&](Communicator world) {
        // The fragments grow, so the first ones' buffers are too small for the later ones.
        const Unsynchronised trainer({elements, elements + 8, elements + 16, elements + 24},
                                     world.rank(), default_device);
        world.barrier();
        const std::size_t before = emulator::allocated_bytes();
        world.barrier();
        Optimizer optimizer(
            world, trainer.parameters(),
            {.algorithm = algorithm,
             .local_steps = 2 * fragments,
             .outer_optimizer = "nesterov:delay=1:fragments=" + std::to_string(count)});
        for (int step = 0; step < 4 * fragments; ++step) optimizer.step();
        world.barrier();
        const std::size_t state = optimizer.resolved_options().state_copies * (4 * elements + 48);
        if (world.rank() == 0)
          bytes = emulator::allocated_bytes() - before - 2 * state * sizeof(float);
        world.barrier();
      });
      return static_cast<double>(bytes);
    };
    INFO(algorithm);
    CHECK(bytes_beside_state(1) / bytes_beside_state(fragments) > 0.9 * fragments);
  }
}

TEST_CASE("an outer optimizer frees the buffers of choco's uncompressed rounds") {
  const auto steady_bytes = [](bool broadcasts) {
    std::array<Pool, 2> pools;
    std::size_t bytes = 0;
    simulate(2, [&](const Communicator& world) {
      const Unsynchronised trainer({elements}, world.rank(), default_device);
      Optimizer optimizer(world, trainer.parameters(),
                          {.compressor = "int4",
                           .consensus_stepsize = 1,
                           .broadcast_parameters = broadcasts,
                           .allocator = pools.at(world.rank()).allocator(),
                           .outer_optimizer = "nesterov"});
      for (int step = 0; step < 3; ++step) optimizer.step();
      if (world.rank() == 0) bytes = pools[0].in_use;
    });
    return bytes;
  };
  CHECK(steady_bytes(/*broadcasts=*/false) == steady_bytes(/*broadcasts=*/true));
}

TEST_CASE("with an allocator, no compressor takes memory from CUDA itself") {
  for (const char* compressor : {"topk:0.1", "randk:0.1", "sign", "qsgd:4", "int4"}) {
    std::array<Pool, 2> pools;
    simulate(2, [&](Communicator world) {
      const Unsynchronised trainer({elements}, world.rank(), default_device);
      world.barrier();
      const std::size_t before = emulator::allocated_bytes();
      Optimizer optimizer(world, trainer.parameters(),
                          {.compressor = compressor,
                           .consensus_stepsize = 0.1,
                           .allocator = pools.at(world.rank()).allocator()});
      optimizer.step();
      CHECK_MESSAGE(emulator::allocated_bytes() == before, std::string(compressor));
      world.barrier();
    });
  }
}

TEST_CASE("an allocator may decline, but may not return the wrong memory") {
  simulate(1, [](const Communicator& world) {
    const Unsynchronised trainer({20}, 0, default_device);
    const auto step_with = [&](const Buffer& memory) {
      const auto allocator = [memory](Device, std::size_t, Stream) { return memory; };
      return Optimizer(world, trainer.parameters(), {.allocator = allocator}).step().step;
    };
    CHECK(step_with({}) == 1);
    const Buffer memory = Buffer::on(default_device, 4096);
    check_refusal("returned 4096 bytes on cpu", [&] { step_with(Buffer::on_host(4096)); });
    check_refusal("returned 1 bytes", [&] { step_with(memory.slice(0, 1)); });
    check_refusal("misaligned", [&] { step_with(memory.slice(4, 2048)); });
  });
}

}  // namespace gossip::test
