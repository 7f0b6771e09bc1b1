#include "libgossip/comm/communicator_state.hpp"

#include <gossip/diagnosis.hpp>

namespace gossip {
namespace {

/// Every worker sends `bytes` to the next rank. Returns the median time until this worker has
/// received the previous rank's message.
double time_ring_shift(Communicator& world, Channel& channel, std::size_t bytes, int repeats) {
  constexpr Purpose purpose{"a measurement of the links"};
  const Buffer outgoing = Buffer::on_host(bytes);
  const Buffer incoming = Buffer::on_host(bytes);
  std::vector<double> seconds(repeats);
  for (double& taken : seconds) {
    world.barrier();
    const double start = world.now();
    Transfer send = channel.send((world.rank() + 1) % world.size(), {outgoing});
    Transfer receive =
        channel.receive((world.rank() + world.size() - 1) % world.size(), {incoming});
    channel.wait(receive, purpose);
    taken = world.now() - start;
    channel.wait(send, purpose);
  }
  std::ranges::sort(seconds);
  return seconds[repeats / 2];
}

}  // namespace

Diagnosis diagnose(Communicator& world) {
  constexpr std::size_t max_bytes = std::size_t{64} << 20;
  constexpr double enough_seconds = 0.1;
  const ManagedTransport& transport = *world.state().transport;
  Diagnosis found{transport.thread_level(), transport.progresses_in_background(),
                  transport.takes_device_memory(/*forced=*/false)};
  found.fault_tolerant = transport.is_fault_tolerant();
  if (world.size() == 1) return found;
  Channel channel = open_channel(world);
  found.latency = time_ring_shift(world, channel, 0, 51);
  for (std::size_t bytes = std::size_t{1} << 18; bytes <= max_bytes; bytes *= 4) {
    const double seconds = time_ring_shift(world, channel, bytes, 3);
    found.bits_per_second = 8 * static_cast<double>(bytes) / seconds;
    if (world.all_reduce(seconds, Reduction::max) > enough_seconds) break;
  }
  return found;
}

}  // namespace gossip
