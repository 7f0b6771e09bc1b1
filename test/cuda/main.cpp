// Runs suites with the tensors on a GPU, real or emulated: alone on simulated workers, or under
// mpirun on its ranks.
#include "test/support/runs.hpp"
#include "test/support/suite.hpp"

#include <iostream>

void gossip::test::on_each_world(const std::function<void(Communicator)>& body) {
  if (find_launcher()) return body(Communicator::world());
  for (const int workers : {1, 3}) simulate(workers, body);
}

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  const gossip::CudaDevices found = gossip::find_cuda_devices();
  if (found.count == 0) {
    std::cout << "skipped: " << found.why_none << '\n';
    return skipped;
  }
  gossip::test::default_device = gossip::Device::cuda(found.count - 1);
  return gossip::test::run_suite(argc, argv);
}
