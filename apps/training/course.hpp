#pragma once

#include "training/json.hpp"
#include "training/position.hpp"
#include "training/sampler.hpp"

#include <optional>

namespace gossip::app {

/// One rank's way through the epochs. It can be saved, and taken up by another number of workers.
class Course {
 public:
  /// It lasts `steps` if they are given, and else `epochs`, each of which `epoch_steps` may cut
  /// short.
  Course(Sampler sampler, std::int64_t epochs, std::optional<std::int64_t> steps,
         std::optional<std::int64_t> epoch_steps = std::nullopt);

  [[nodiscard]] const Position& at() const { return at_; }
  [[nodiscard]] bool is_over() const { return at_.step >= at_.total_steps; }
  [[nodiscard]] bool is_between_epochs() const { return consumed_ == 0; }

  /// This rank's samples and their epoch: of the next step, or with `later` of the one after it.
  std::int64_t batch(std::vector<std::size_t>& indices, bool later = false) const;
  /// The samples of the next step, over all ranks.
  [[nodiscard]] std::size_t global_batch_size() const {
    return std::min(sampler_.samples_per_step(), sampler_.samples() - consumed_);
  }
  void advance();

  [[nodiscard]] Json save() const;
  /// Throws an InputError if that is past this course's end.
  void restore(const Json& saved);

 private:
  Sampler sampler_;
  std::int64_t epochs_;
  std::size_t epoch_samples_;
  Position at_;
  std::size_t consumed_ = 0;        // in this epoch, by all ranks
  std::vector<Sampler::Leg> legs_;  // of this epoch, before the present workers'
};

}  // namespace gossip::app
