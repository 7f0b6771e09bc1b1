#include "training/evaluation.hpp"

#include <gossip/buffers.hpp>

#include <array>

namespace gossip::app {
namespace {

Scores score_own_models(Communicator& world, Model& model, const Subset& subset) {
  const Score own = model.test(subset.part, subset.samples);
  return {{}, own, world.start_gather(std::span(&own, 1))()};
}

/// All hold the same model, so each tests a share of the samples.
Score score_together(Communicator& world, Model& model, const Subset& subset) {
  const std::size_t first = subset.samples.size() * world.rank() / world.size();
  const std::size_t end = subset.samples.size() * (world.rank() + 1) / world.size();
  const Score share =
      model.test(subset.part, std::span(subset.samples).subspan(first, end - first));
  std::array sums{share.samples, share.loss_sum, share.top1_hits, share.top5_hits};
  world.all_reduce(std::span<double>(sums));
  return {sums[0], sums[1], sums[2], sums[3]};
}

}  // namespace

Evaluation evaluate(Communicator& world, Gossiper& gossiper, Model& model, const Material& material,
                    bool on_training_set,
                    const std::function<void(const Evaluation&)>& with_average) {
  Evaluation evaluation;
  evaluation.test = score_own_models(world, model, material.test);
  if (on_training_set) evaluation.training = score_own_models(world, model, material.training);

  const AveragedScope average = gossiper.averaged();
  const AveragedBuffers buffers(world, model.buffers(), model.stream());
  evaluation.consensus_distance = average.consensus_distance();
  evaluation.test.average_model = score_together(world, model, material.test);
  if (on_training_set)
    evaluation.training->average_model = score_together(world, model, material.training);
  if (!material.validation.samples.empty())
    evaluation.validation = score_together(world, model, material.validation);
  with_average(evaluation);
  return evaluation;
}

}  // namespace gossip::app
