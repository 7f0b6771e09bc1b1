// These cases must pass on both transports, so the simulated suite and the MPI suite link them.
#include "libgossip/comm/communicator_state.hpp"
#include "test/support/allocations.hpp"
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

#include <atomic>

namespace gossip::test {
namespace {

int next(const Communicator& world) { return (world.rank() + 1) % world.size(); }
int previous(const Communicator& world) { return (world.rank() + world.size() - 1) % world.size(); }

Buffer pattern(std::size_t size, std::uint64_t seed) {
  Buffer buffer = Buffer::on_host(size);
  for (std::size_t i = 0; i < size; i += 1 + i % 61) {
    buffer.data()[i] = static_cast<std::byte>(Random(seed).bits(i));
  }
  return buffer;
}

bool starts_with(const Buffer& buffer, const Buffer& start) {
  return std::equal(start.data(), start.data() + start.size(), buffer.data());
}

struct ManualReadyEvent final : ReadyEvent {
  bool is_ready(std::size_t /*bytes*/) override { return ready; }
  std::atomic<bool> ready = false;
};

}  // namespace

TEST_CASE("messages of any length keep their order on a channel, with several in flight") {
  on_each_world([](const Communicator& world) {
    Channel channel = open_channel(world);
    // The first is longer than the window of chunks, and all are shorter than their buffers.
    const std::size_t longest = world.size() == 2 ? 70 << 20 : 3 << 20;
    const std::vector<std::size_t> sizes{longest, 0, 1, 1 << 20, (1 << 20) + 1, 61'440, 8};
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    std::vector<Buffer> inbox;
    for (const std::size_t size : sizes) {
      inbox.push_back(Buffer::on_host(size + (2 << 20)));
      sends.push_back(
          channel.send(next(world), {pattern(size, world.rank()), {}, inbox.back().size()}));
    }
    for (const Buffer& buffer : inbox)
      receives.push_back(channel.receive(previous(world), {buffer}));
    for (std::size_t i = sizes.size(); i-- > 0;) {
      CHECK(channel.wait(receives[i], {"a test"}) == sizes[i]);
      CHECK(starts_with(inbox[i], pattern(sizes[i], previous(world))));
      channel.wait(sends[i], {"a test"});
    }
  });
}

TEST_CASE("a send waits for its ready event") {
  on_each_world([](const Communicator& world) {
    Channel channel = open_channel(world);
    const auto ready_event = std::make_shared<ManualReadyEvent>();
    const Buffer outgoing = Buffer::on_host(4);
    const Buffer incoming = Buffer::on_host(4);
    Transfer receive = channel.receive(previous(world), {incoming});
    Transfer send = channel.send(next(world), {outgoing, ready_event});
    for (int i = 0; i < 20; ++i) CHECK_FALSE(send.is_done());
    outgoing.as<int>()[0] = 100 + world.rank();
    ready_event->ready = true;
    channel.wait(receive, {"a test"});
    channel.wait(send, {"a test"});
    CHECK(incoming.as<int>()[0] == 100 + previous(world));
  });
}

TEST_CASE("a transfer whose handle was dropped still arrives") {
  on_each_world([](Communicator world) {
    Channel channel = open_channel(world);
    static_cast<void>(channel.send(next(world), {pattern(1 << 18, 5)}));
    world.barrier();
    const Buffer incoming = Buffer::on_host(1 << 18);
    Transfer receive = channel.receive(previous(world), {incoming});
    channel.wait(receive, {"a test"});
    CHECK(starts_with(incoming, pattern(1 << 18, 5)));
  });
}

TEST_CASE("the collectives give every worker the right answer") {
  on_each_world([](Communicator world) {
    const int n = world.size();
    const int rank = world.rank();
    CHECK(world.all_reduce(rank + 1) == n * (n + 1) / 2);
    CHECK(world.all_reduce(rank - 0.5, Reduction::min) == -0.5);
    CHECK(world.all_reduce(std::uint64_t{1} << rank, Reduction::max) == std::uint64_t{1}
                                                                            << (n - 1));

    Floats several_chunks(1'100'000, static_cast<float>(rank));
    world.all_reduce(std::span(several_chunks));
    CHECK(several_chunks == Floats(1'100'000, static_cast<float>(n * (n - 1)) / 2));

    for (int root = 0; root < n; ++root) {
      std::string text(rank, 'x');
      world.broadcast(text, root);
      CHECK(text == std::string(root, 'x'));
    }

    const auto gathered = world.start_gather(std::span(&rank, 1));
    world.barrier();
    const std::vector<int> ranks = gathered();
    CHECK(std::ssize(ranks) == (rank == 0 ? n : 0));
    for (int i = 0; i < std::ssize(ranks); ++i) CHECK(ranks[i] == i);
  });
}

TEST_CASE("propagate_errors throws the lowest failing rank's error on every rank") {
  on_each_world([](Communicator world) {
    const int culprit = world.size() / 2;
    check_refusal("fault " + std::to_string(culprit), [&] {
      world.propagate_errors([&] {
        if (world.rank() >= culprit) throw InputError("fault " + std::to_string(world.rank()));
      });
    });
    CHECK(world.all_reduce(1) == world.size());
  });
}

TEST_CASE("all_gather gives every worker all values, in rank order") {
  on_each_world([](Communicator world) {
    const std::array<std::int16_t, 2> own{static_cast<std::int16_t>(world.rank()), -7};
    const std::vector<std::int16_t> all = world.all_gather(std::span<const std::int16_t>(own));
    REQUIRE(std::ssize(all) == 2 * world.size());
    for (int i = 0; i < 2 * world.size(); ++i) CHECK(all[i] == (i % 2 == 0 ? i / 2 : -7));
    CHECK(world.all_gather(0.5 * world.rank()).back() == 0.5 * (world.size() - 1));
  });
}

TEST_CASE("split orders ranks by key, can be nested, and isolates its messages") {
  on_each_world([](Communicator world) {
    Communicator half = world.split(world.rank() % 2, -world.rank());
    std::vector<int> expected;
    for (int rank = world.size() - 1; rank >= 0; --rank) {
      if (rank % 2 == world.rank() % 2) expected.push_back(rank);
    }
    CHECK(half.all_gather(world.rank()) == expected);
    CHECK(expected.at(half.rank()) == world.rank());
    CHECK(half.local_size() == half.size());
    // Only one half opens more channels.
    if (world.rank() % 2 == 0) CHECK(half.split(half.rank()).size() == 1);
    CHECK(world.split(0).all_reduce(1) == world.size());
  });
}

TEST_CASE("each shard of a split model gossips on a communicator of its own") {
  on_each_world([](Communicator world) {
    if (world.size() % 2 != 0) return;
    const int shard = world.rank() % 2;
    const Communicator replicas = world.split(shard);
    const Problem problem = Problem::random({shard == 0 ? 40U : 7U}, replicas.size());
    CHECK(same_bits(run_worker(replicas, problem, {}, 5).back(),
                    run_simulated(problem, {}, 5).back()[replicas.rank()]));
  });
}

TEST_CASE("all workers see a raised flag once, in the same step, and in time") {
  on_each_world([](Communicator world) {
    for (int raised_in = 0; raised_in < 20; ++raised_in) {
      Floats z(1);
      Mixer mixer(world, {{"z", z}});
      std::vector<int> seen_in;
      for (int step = 0; step < 60; ++step) {
        if (step == raised_in && world.rank() == raised_in % world.size()) mixer.raise(4);
        if (mixer.mix().flags == 4) seen_in.push_back(step);
      }
      CHECK(seen_in.size() == 1);
      CHECK(seen_in.at(0) == world.all_reduce(seen_in.at(0), Reduction::max));
      CHECK(seen_in.at(0) - raised_in < 16);

      // collect_flags finds a flag at any stage of the all-reduce that carries it.
      mixer.raise(1U << world.rank());
      std::uint32_t flags = 0;
      for (int step = 0; step < raised_in; ++step) flags += mixer.mix().flags;
      CHECK(flags + mixer.collect_flags() == (1U << world.size()) - 1);
      CHECK(mixer.collect_flags() == 0);
    }
  });
}

TEST_CASE("a steady-state step allocates nothing") {
  on_each_world([](const Communicator& world) {
    const Problem problem = Problem::random({3000, 10, 700}, world.size());
    for (const Options& options : every_method(world.size())) {
      // Asynchronous methods first use their buffers in a step that depends on the timing.
      if (!is_synchronous(options)) continue;
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      std::uint64_t before = 0;
      for (int step = 0; step < 30; ++step) {
        if (step == 10) before = allocations();
        model.step(optimizer);
      }
      const std::uint64_t made = allocations() - before;
      CHECK_MESSAGE(made == 0, label(options));
      CHECK(before > 0);  // This shows that the counter works.
    }
  });
}

TEST_CASE("every method is bitwise identical to a separate simulation") {
  constexpr int steps = 8;
  const auto changes_for = [](const Options& options) {
    return options.topology.text() == "exponential" ? PeerChanges{{4, 2}} : PeerChanges{};
  };
  on_each_world([&](Communicator world) {
    if (world.size() > 4) return;
    const Problem problem = Problem::random({2000, 0, 33}, world.size());
    std::vector<Options> methods = every_method(world.size());
    std::erase_if(methods, [](const Options& options) { return !is_synchronous(options); });
    std::vector<Floats> all_models;
    for (const Options& options : methods) {
      const Floats here = run_worker(world, problem, options, steps, changes_for(options)).back();
      all_models.push_back(world.all_gather(std::span(here)));
    }
    // One simulation yields the models of all ranks, so the ranks divide the methods among them.
    for (std::size_t i = world.rank(); i < methods.size(); i += world.size()) {
      const Trajectory run = run_simulated(problem, methods[i], steps, changes_for(methods[i]));
      Floats simulated;
      for (const Floats& model : run.back())
        simulated.insert(simulated.end(), model.begin(), model.end());
      CHECK_MESSAGE(same_bits(all_models[i], simulated), label(methods[i]));
    }
  });
}

}  // namespace gossip::test
