#include "training/outcome.hpp"

namespace gossip::app {

void Pace::report(Communicator& world, Json& summary) const {
  const double rate = static_cast<double>(steps_) / seconds_;
  summary["worker_steps_per_second"] = world.start_gather(std::span(&rate, 1))();
  // Workers wait for each other, so their deviations add up.
  std::array sums{rates_.mean, 1.96 * std::sqrt(rates_.squares / rates_.weight)};
  world.all_reduce(std::span<double>(sums));
  summary["samples_per_second"] = sums[0] > 0 ? Json(sums[0]) : Json();
  summary["samples_per_second_error"] = sums[0] > 0 ? Json(sums[1]) : Json();
}

void add_scores(Json& summary, const Task& task, const std::optional<Evaluation>& evaluation) {
  // A score of no samples is NaN, which is written as null.
  const Evaluation last = evaluation.value_or(Evaluation());
  const auto if_classes = [&](double value) { return task.classifies() ? Json(value) : Json(); };
  const Score& test = last.test.average_model;
  const Score validation = last.validation.value_or(Score());
  const Score training = last.training ? last.training->average_model : Score();
  summary["test_loss"] = test.loss();
  summary["test_accuracy"] = if_classes(test.top1());
  summary["test_top5"] = if_classes(test.top5());
  summary["test_perplexity"] = task.is_text() ? Json(std::exp(test.loss())) : Json();
  summary["test_bits_per_byte"] = task.predicts_bytes() ? Json(test.loss_in_bits()) : Json();
  summary["validation_loss"] = validation.loss();
  summary["validation_accuracy"] = if_classes(validation.top1());
  summary["full_train_loss"] = training.loss();
  summary["full_train_accuracy"] = if_classes(training.top1());
  summary["consensus_distance"] = evaluation ? Json(last.consensus_distance) : Json();
}

}  // namespace gossip::app
