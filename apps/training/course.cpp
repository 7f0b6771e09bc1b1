#include "training/course.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip::app {

Course::Course(Sampler sampler, std::int64_t epochs, std::optional<std::int64_t> steps,
               std::optional<std::int64_t> epoch_steps)
    : sampler_(std::move(sampler)),
      epochs_(epochs),
      epoch_samples_(sampler_.samples()),
      at_{.steps_per_epoch = sampler_.steps_per_epoch(), .counts_epochs = !steps} {
  if (epoch_steps && *epoch_steps < at_.steps_per_epoch) {
    at_.steps_per_epoch = *epoch_steps;
    epoch_samples_ = *epoch_steps * sampler_.samples_per_step();
  }
  at_.total_steps = steps.value_or(epochs * at_.steps_per_epoch);
}

std::int64_t Course::batch(std::vector<std::size_t>& indices, bool later) const {
  const std::size_t consumed = consumed_ + (later ? sampler_.samples_per_step() : 0);
  const bool wraps = later && consumed >= epoch_samples_;
  const std::int64_t epoch = at_.epoch() + (wraps ? 1 : 0);
  sampler_.batch(epoch, wraps ? 0 : consumed, indices);
  return epoch;
}

void Course::advance() {
  ++at_.step;
  consumed_ += sampler_.samples_per_step();
  if (consumed_ < epoch_samples_) return;
  consumed_ = 0;
  legs_.clear();
}

Json Course::save() const {
  Json legs = Json::array();
  std::size_t rest = consumed_;
  for (const auto [workers, samples] : legs_) {
    legs.push_back({{"workers", workers}, {"samples", samples}});
    rest -= samples;
  }
  if (rest > 0) legs.push_back({{"workers", sampler_.workers()}, {"samples", rest}});
  return {{"step", at_.step}, {"epoch", at_.epoch()}, {"legs", legs}};
}

void Course::restore(const Json& saved) {
  for (const Json& leg : saved.at("legs")) {
    legs_.push_back({leg.at("workers"), leg.at("samples")});
    consumed_ += legs_.back().samples;
  }
  if (!legs_.empty() && legs_.back().workers == sampler_.workers()) legs_.pop_back();  // it goes on
  const std::int64_t epoch = saved.at("epoch");
  sampler_.take_over(epoch, legs_);

  const auto steps_left =
      static_cast<std::int64_t>((epoch_samples_ - std::min(epoch_samples_, consumed_ + 1)) /
                                sampler_.samples_per_step()) +
      1;
  at_.step = saved.at("step");
  at_.shift = (epoch + 1) * at_.steps_per_epoch - steps_left - at_.step;
  if (at_.counts_epochs) at_.total_steps = at_.start_of_epoch(epochs_);
  if (at_.step <= at_.total_steps) return;
  throw InputError(
      fmt::format("the checkpoint is at step {}, in epoch {:.4g}, which is past the end that is "
                  "asked for; raise --{}",
                  at_.step, at_.epochs(), at_.counts_epochs ? "epochs" : "steps"));
}

}  // namespace gossip::app
