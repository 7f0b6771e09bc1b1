#include "libgossip/exchange/shared_window.hpp"
#include "core/shared_memory.hpp"
#include "libgossip/comm/communicator_state.hpp"
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {
namespace {

bool reads_in_place(const Gossiper& gossiper) {
  return gossiper.describe().find("shared memory") != std::string::npos;
}

/// The parameters and the bits sent, after each step and in an evaluation.
using History = std::vector<std::pair<Floats, std::uint64_t>>;

History train(Communicator world, const Problem& problem, Options options, bool shared_memory) {
  options.shared_memory = shared_memory || world.rank() > 0;  // One rank decides for all.
  QuadraticModel model(problem, world.rank());
  Optimizer optimizer(world, model.parameters(), options);
  CHECK(reads_in_place(optimizer) == (shared_memory && world.size() > 1));
  History history;
  for (int step = 0; step < 12; ++step) {
    if (step % world.size() == world.rank()) world.spend(2e-4);
    if (step == 3) optimizer.set_peers(world.size() > 2 ? 2 : 1);
    if (step == 8) optimizer.average_parameters();
    const std::uint64_t bits = model.step(optimizer).bits_sent;
    history.emplace_back(model.z(), bits);
    if (step != 5) continue;
    const auto scope = optimizer.averaged();
    history.emplace_back(model.z(), 0);
  }
  return history;
}

}  // namespace

TEST_CASE("shared memory is mapped only from the file that its address names") {
  const SharedMemory memory(4096);
  memory.bytes().as<int>()[7] = 42;
  CHECK(SharedMemory::map(memory.address(), 4096).as<int>()[7] == 42);
  SharedMemory::Address other = memory.address();
  ++other.inode;
  CHECK(SharedMemory::map(other, 4096).data() == nullptr);
  CHECK(SharedMemory::map({}, 4096).data() == nullptr);
}

TEST_CASE("a slot is not reused while a slow reader still needs its message") {
  Communicator world = Communicator::world();
  if (world.size() == 1) return;
  const auto window = SharedWindow::create(world, sizeof(int), /*wanted=*/true);
  REQUIRE(window != nullptr);
  Channel channel = open_channel(world);
  // Rank 0 hears from nobody, so only the window keeps it from running ahead of rank 1.
  const std::vector<Share> readers(world.rank() == 0 ? 1 : 0, {1, 1});
  std::vector<Transfer> announcements;
  for (int round = 0; round < 6; ++round) {
    window->acquire(channel, {"a test"}).as<int>()[0] = round;
    window->publish(readers);
    if (world.rank() == 0) announcements.push_back(channel.send(1, {}));
    if (world.rank() != 1) continue;
    Transfer announcement = channel.receive(0, {});
    channel.wait(announcement, {"a test"});
    world.spend(0.01);
    CHECK(window->message_of(0).as<int>()[0] == round);
  }
  for (Transfer& announcement : announcements) channel.wait(announcement, {"a test"});
}

TEST_CASE("reading in place changes no result and no count of bits") {
  const Communicator world = Communicator::world();
  const Problem problem = Problem::random({700, 0, 33}, world.size());
  for (const Options& options : main_methods()) {
    if (options.algorithm == "allreduce" || options.compressor.object()) continue;
    INFO(label(options));
    const History copied = train(world, problem, options, /*shared_memory=*/false);
    CHECK((train(world, problem, options, /*shared_memory=*/true) == copied));
  }
}

TEST_CASE("a window counts as two messages in a worker's memory") {
  const Communicator world = Communicator::world();
  if (world.size() == 1) return;
  Floats z(1000);
  const Optimizer optimizer(world, {{"z", z}}, {.topology = "complete"});
  const MemoryUse memory = optimizer.resolved_options().memory;
  CHECK(memory.stepping - memory.state == 2 * z.size() * sizeof(float));
}

}  // namespace gossip::test
