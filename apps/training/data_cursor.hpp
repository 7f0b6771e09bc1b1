#pragma once

#include "settings/position.hpp"
#include "training/sampler.hpp"
#include "util/json.hpp"

#include <optional>

namespace gossip::app {

/// One rank's position in the training data. It can be saved, and restored on a different number of
/// workers without repeating or skipping a sample.
class DataCursor {
 public:
  /// The run lasts `steps` if that is set, and otherwise `epochs`. `epoch_steps` limits the length
  /// of each epoch.
  DataCursor(Sampler sampler, std::int64_t epochs, std::optional<std::int64_t> steps,
             std::optional<std::int64_t> epoch_steps = std::nullopt);

  [[nodiscard]] const Position& position() const { return position_; }
  [[nodiscard]] bool is_finished() const { return position_.step >= position_.total_steps; }
  [[nodiscard]] bool is_between_epochs() const { return consumed_ == 0; }

  /// Fills `indices` with this rank's samples for the next step, or with `lookahead` for the step
  /// after it. Returns their epoch.
  std::int64_t batch(std::vector<std::size_t>& indices, bool lookahead = false) const;
  /// Returns the number of samples in the next step, over all ranks.
  [[nodiscard]] std::size_t global_batch_size() const {
    return std::min(sampler_.samples_per_step(), sampler_.samples() - consumed_);
  }
  void advance();

  [[nodiscard]] Json save() const;
  /// Throws an InputError if the saved position is past the end of this run.
  void restore(const Json& saved);
  /// Continues with the sampler of another number of workers, as a resumed run would.
  void reshard(Sampler sampler);

 private:
  Sampler sampler_;
  std::int64_t epochs_;
  std::optional<std::int64_t> steps_;
  std::optional<std::int64_t> epoch_steps_;
  std::size_t epoch_samples_;
  Position position_;
  std::size_t consumed_ = 0;                // It counts this epoch's samples on all ranks.
  std::vector<Sampler::Segment> segments_;  // These parts of the epoch had other workers.
};

}  // namespace gossip::app
