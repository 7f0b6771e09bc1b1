// A training loop that continues when workers die or freeze. It needs Open MPI 5:
//
//   gossip launch -n 4 --on-failure continue -- fault_tolerant FOLDER
#include <gossip/gossip.hpp>

#include <iostream>

namespace {

/// The samples are the numbers from 0 to 11. Returns the mean of one worker's shard.
float mean_of_shard(int rank, int workers) {
  float sum = 0;
  float count = 0;
  for (int sample = rank; sample < 12; sample += workers, ++count)
    sum += static_cast<float>(sample);
  return sum / count;
}

int train(const std::string& folder) {
  gossip::Communicator world = gossip::Communicator::world();
  std::vector<float> weights(1000);
  std::vector<float> gradient(weights.size());
  gossip::Optimizer optimizer(world, {{"weights", weights, gradient}},
                              {.on_failure = "continue", .min_workers = 2});
  float target = mean_of_shard(world.rank(), world.size());

  const std::optional<gossip::LoadResult> loaded = optimizer.load(folder);
  try {
    for (std::int64_t step = loaded ? loaded->step : 0; step < 1000; ++step) {
      world.spend(0.002);  // This stands in for computing a gradient.
      for (std::size_t i = 0; i < weights.size(); ++i) gradient[i] = weights[i] - target;
      const gossip::StepResult result = optimizer.step();
      // All survivors learn of a failure in the same step.
      if (!result.failed_ranks.empty()) target = mean_of_shard(result.rank, result.workers);
      if (step % 50 == 49) optimizer.save(folder);  // It completes even if a worker fails in it.
    }
  } catch (const gossip::TooFewWorkers&) {
    optimizer.save(folder);
    return 4;  // The launcher then restarts the job with all its workers.
  }

  const gossip::AveragedScope average = optimizer.averaged();
  if (world.rank() == 0) std::cout << weights[0] << " on " << world.size() << " workers\n";
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return train(argc > 1 ? argv[1] : "checkpoints");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    gossip::abort_job(dynamic_cast<const gossip::InputError*>(&error) != nullptr ? 2 : 4);
  }
}
