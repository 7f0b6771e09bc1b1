#pragma once

#include <gossip/communicator.hpp>
#include <gossip/options.hpp>

#include <string>
#include <vector>

namespace gossip::bench {

struct Request {
  std::vector<std::string> models;
  /// "ALGORITHM" or "ALGORITHM/COMPRESSOR"; none means the usual ones.
  std::vector<std::string> methods;
  int steps = 0;  // 0 leaves it to the benchmark
  bool json = false;
  std::string device = "auto";

  [[nodiscard]] Device device_of(const Communicator& world) const {
    return choose_device(device, world.local_rank());
  }
};

inline Options options_for(const std::string& method, bool overlap) {
  const std::size_t slash = method.find('/');
  Options options;
  options.algorithm = method.substr(0, slash);
  if (slash != std::string::npos) options.compressor = method.substr(slash + 1);
  options.overlap = overlap;
  options.weight_decay = 1e-4;
  return options;
}

void step_benchmark(Communicator& world, const Request& request);
void kernels_benchmark(Communicator& world, const Request& request);
void overlap_benchmark(Communicator& world, const Request& request);

}  // namespace gossip::bench
