#pragma once

#include "compressors/formats/blockwise.hpp"
#include "compressors/formats/quantised.hpp"
#include "compressors/formats/sparse.hpp"

#include <gossip/view.hpp>

#include <optional>
#include <variant>

// A scheme holds the settings of a built-in compressor. Its `format`, if it has one, returns the
// layout of the message for a tensor that is not empty.
namespace gossip::formats {

/// Describes `fp16` and `bf16`, or `none` if there is no rounding.
struct DenseScheme {
  std::optional<DataType> rounding;
};

struct TopkScheme {
  double fraction;

  [[nodiscard]] TopkFormat format(Word elements) const {
    return {elements, kept_count(fraction, elements)};
  }
};

struct RandkScheme {
  double fraction;
  bool unbiased;
};

/// Describes `sign`, which has one bit plane, and `qsgd`, which has more.
struct PlaneScheme {
  Word block;
  Word planes;
  QsgdRule rule;

  [[nodiscard]] PlaneFormat format(Word elements) const { return {{elements, block}, planes}; }
};

/// Holds all that a back end needs to reproduce a built-in compressor.
using Scheme =
    std::variant<DenseScheme, TopkScheme, RandkScheme, PlaneScheme, RotatedSignScheme, IntScheme>;

}  // namespace gossip::formats
