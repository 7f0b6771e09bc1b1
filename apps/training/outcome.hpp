#pragma once

#include "training/evaluation.hpp"
#include "training/json.hpp"
#include "training/meter.hpp"

namespace gossip::app {

/// How fast one worker has stepped in this job.
class Pace {
 public:
  explicit Pace(std::int64_t untimed_steps) : untimed_steps_(untimed_steps) {}

  void add(double samples, double seconds) {
    seconds_ += seconds;
    if (++steps_ > untimed_steps_ && seconds > 0) rates_.add(samples / seconds, seconds);
  }

  /// Collective. Adds the workers' step rates and their throughput to a summary, on rank 0.
  void report(Communicator& world, Json& summary) const;

 private:
  std::int64_t untimed_steps_;
  std::int64_t steps_ = 0;
  double seconds_ = 0;
  Meter rates_;  // weighted by time, so that the mean is all samples over all seconds
};

/// Adds the scores of a run's last evaluation, or nulls if it did not get there.
void add_scores(Json& summary, const Task& task, const std::optional<Evaluation>& evaluation);

}  // namespace gossip::app
