#include "training/data_cursor.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip::app {

DataCursor::DataCursor(Sampler sampler, std::int64_t epochs, std::optional<std::int64_t> steps,
                       std::optional<std::int64_t> epoch_steps)
    : sampler_(std::move(sampler)),
      epochs_(epochs),
      steps_(steps),
      epoch_steps_(epoch_steps),
      epoch_samples_(sampler_.samples()),
      position_{.steps_per_epoch = sampler_.steps_per_epoch(), .counts_epochs = !steps} {
  if (epoch_steps && *epoch_steps < position_.steps_per_epoch) {
    position_.steps_per_epoch = *epoch_steps;
    epoch_samples_ = *epoch_steps * sampler_.samples_per_step();
  }
  position_.total_steps = steps.value_or(epochs * position_.steps_per_epoch);
}

std::int64_t DataCursor::batch(std::vector<std::size_t>& indices, bool lookahead) const {
  const std::size_t consumed = consumed_ + (lookahead ? sampler_.samples_per_step() : 0);
  const bool wraps = lookahead && consumed >= epoch_samples_;
  const std::int64_t epoch = position_.epoch() + (wraps ? 1 : 0);
  sampler_.batch(epoch, wraps ? 0 : consumed, indices);
  return epoch;
}

void DataCursor::advance() {
  ++position_.step;
  consumed_ += sampler_.samples_per_step();
  if (consumed_ < epoch_samples_) return;
  consumed_ = 0;
  segments_.clear();
}

Json DataCursor::save() const {
  Json segments = Json::array();
  std::size_t rest = consumed_;
  for (const auto [workers, samples] : segments_) {
    segments.push_back({{"workers", workers}, {"samples", samples}});
    rest -= samples;
  }
  if (rest > 0) segments.push_back({{"workers", sampler_.workers()}, {"samples", rest}});
  return {{"step", position_.step}, {"epoch", position_.epoch()}, {"legs", segments}};
}

void DataCursor::reshard(Sampler sampler) {
  const Json saved = save();
  *this = DataCursor(std::move(sampler), epochs_, steps_, epoch_steps_);
  restore(saved);
}

void DataCursor::restore(const Json& saved) {
  for (const Json& segment : saved.at("legs")) {
    segments_.push_back({segment.at("workers"), segment.at("samples")});
    consumed_ += segments_.back().samples;
  }
  // If the number of workers is unchanged, the last segment simply continues.
  if (!segments_.empty() && segments_.back().workers == sampler_.workers()) segments_.pop_back();
  const std::int64_t epoch = saved.at("epoch");
  sampler_.reshard(epoch, segments_);

  const auto steps_left =
      static_cast<std::int64_t>((epoch_samples_ - std::min(epoch_samples_, consumed_ + 1)) /
                                sampler_.samples_per_step()) +
      1;
  position_.step = saved.at("step");
  position_.shift = (epoch + 1) * position_.steps_per_epoch - steps_left - position_.step;
  if (position_.counts_epochs) position_.total_steps = position_.start_of_epoch(epochs_);
  if (position_.step <= position_.total_steps) return;
  throw InputError(fmt::format(
      "the checkpoint is at step {}, in epoch {:.4g}, which is past the end of the requested run; "
      "raise --{}",
      position_.step, position_.epochs(), position_.counts_epochs ? "epochs" : "steps"));
}

}  // namespace gossip::app
