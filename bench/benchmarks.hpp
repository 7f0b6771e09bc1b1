#pragma once

#include "bench/table.hpp"

#include <gossip/gossip.hpp>

#include <string>
#include <vector>

namespace gossip::bench {

/// The command-line options of a benchmark.
struct Request {
  std::vector<std::string> models;
  /// Each is "ALGORITHM" or "ALGORITHM/COMPRESSOR". "outer" stands for an outer optimizer at H
  /// = 20.
  std::vector<std::string> methods;
  std::string gradients = "heavy-tailed";
  int steps = 0;  // If this is 0, the benchmark chooses.
  int threads = 1;
  std::string device = "auto";
  /// If false, `step` times a method without overlap only if it cannot overlap.
  bool with_blocking = true;

  [[nodiscard]] Device device_of(const Communicator& world) const {
    return choose_device(device, world.local_rank());
  }
  [[nodiscard]] int steps_or(int fallback) const { return steps > 0 ? steps : fallback; }

  [[nodiscard]] Options options_for(const std::string& method, bool overlap = true) const {
    const std::size_t slash = method.find('/');
    Options options;
    options.algorithm = method.substr(0, slash);
    if (slash != std::string::npos) options.compressor = method.substr(slash + 1);
    if (options.algorithm == "outer") {
      options.algorithm = "auto";
      options.local_steps = 20;
      options.outer_optimizer = "nesterov";
    }
    options.overlap = overlap;
    options.weight_decay = 1e-4;
    options.threads = threads;
    return options;
  }
};

using Benchmark = void(Communicator& world, const Request& request, Table& table);
Benchmark step_benchmark, device_step_benchmark, kernels_benchmark, overlap_benchmark,
    scaling_benchmark, threads_benchmark, memory_benchmark;

}  // namespace gossip::bench
