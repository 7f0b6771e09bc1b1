#pragma once

#include "data/source.hpp"

#include <variant>

namespace gossip::app {

/// Pixels stay bytes, a quarter of the memory and of the traffic to fetch a batch.
using Numbers = std::variant<std::vector<std::uint8_t>, std::vector<float>>;

struct Samples {
  std::size_t features = 0;
  Numbers inputs;  // sample after sample
  std::vector<int> labels;

  [[nodiscard]] std::size_t count() const { return labels.size(); }
};

/// Dense samples that are all in memory, and are not augmented.
struct Dataset final : Source {
  /// Classes are named by their numbers, and all values share a mean and a deviation.
  Dataset(Samples train_samples, Samples test_samples);
  /// For a table, whose columns each have a mean and a deviation of their own.
  static Dataset of_columns(Samples train_samples, Samples test_samples);

  [[nodiscard]] const Samples& of(Part part) const { return part == Part::train ? train : test; }
  [[nodiscard]] std::span<const int> labels(Part part) const override { return of(part).labels; }
  /// Writes `(input - mean) / deviation`.
  bool read(Part part, std::size_t sample, const std::optional<Random>& augmentation,
            float* values) const override;
  [[nodiscard]] std::string fingerprint() const override;

  Samples train;
  Samples test;
  float mean = 0;  // over all training inputs
  float deviation = 1;
};

std::vector<float> as_floats(Numbers numbers);

}  // namespace gossip::app
