// A program that owns MPI, and misbehaves in the way that its argument names.
#include <gossip/gossip.hpp>
#include <gossip/mpi.hpp>

#include <unistd.h>

#include <cmath>
#include <iostream>
#include <string_view>

namespace {

/// Starts MPI without threads, and finalizes it while a round is in flight.
int own_mpi() {
  MPI_Init(nullptr, nullptr);
  gossip::Communicator world = gossip::from_mpi(MPI_COMM_WORLD);
  std::vector<float> z(300'000, static_cast<float>(world.rank()));
  gossip::Options options;
  options.broadcast_parameters = false;
  gossip::Optimizer optimizer(world, {{"z", z}}, options);
  for (int step = 0; step < 30; ++step) {
    optimizer.progress();
    optimizer.step();
  }
  std::cout << optimizer.describe() << '\n';
  MPI_Finalize();
  try {
    optimizer.step();
  } catch (const gossip::Error& error) {
    std::cout << error.what() << '\n';
  }
  return std::abs(z[0] - static_cast<float>(world.size() - 1) / 2) < 1e-4 ? 0 : 1;
}

/// Rank 1 hangs, or leaves with an error, after two steps.
int lose_a_peer(bool hangs) {
  gossip::Communicator world = gossip::Communicator::world();
  std::vector<float> z(300'000);
  gossip::Optimizer optimizer(world, {{"z", z}});
  if (hangs) world.set_timeout(1);
  try {
    for (int step = 0;; ++step) {
      if (step == 2 && world.rank() == 1) return hangs ? pause() : 7;
      optimizer.step();
    }
  } catch (const gossip::PeerError& error) {
    std::cout << error.what() << '\n';
  }
  try {
    world.barrier();
  } catch (const gossip::PeerError&) {
    std::cout << "the communicator is dead\n";
  }
  return 4;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  return mode == "own" ? own_mpi() : lose_a_peer(mode == "hang");
}
