#pragma once

#include "data/source.hpp"

#include <variant>

namespace gossip::app {

/// Pixels are kept as bytes, which needs a quarter of the memory and bandwidth of floats.
using Numbers = std::variant<std::vector<std::uint8_t>, std::vector<float>>;

struct Samples {
  std::size_t features = 0;
  Numbers inputs;  // One row per sample.
  std::vector<int> labels;

  [[nodiscard]] std::size_t count() const { return labels.size(); }
};

/// Dense samples that are held in memory and are not augmented.
struct Dataset final : Source {
  /// Standardises all features with one mean and standard deviation, as is usual for images.
  /// Classes are named by their numbers.
  Dataset(Samples train_samples, Samples test_samples);
  /// Standardises each feature separately, as is usual for tables.
  static Dataset of_columns(Samples train_samples, Samples test_samples);

  [[nodiscard]] const Samples& of(Split split) const {
    return split == Split::train ? train : test;
  }
  [[nodiscard]] std::span<const int> labels(Split split) const override { return of(split).labels; }
  /// Writes `(input - mean) / stddev`.
  bool read(Split split, std::size_t sample, const std::optional<Random>& augmentation,
            float* values) const override;
  [[nodiscard]] std::string fingerprint() const override;

  Samples train;
  Samples test;
  float mean = 0;  // The mean and standard deviation are over all training inputs.
  float stddev = 1;
};

std::vector<float> as_floats(Numbers numbers);

}  // namespace gossip::app
