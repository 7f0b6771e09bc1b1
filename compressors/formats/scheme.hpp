#pragma once

#include "compressors/formats/blockwise.hpp"
#include "compressors/formats/quantised.hpp"

#include <optional>
#include <variant>

namespace gossip::formats {

enum class Half { fp16, bf16 };

struct DenseScheme {
  std::optional<Half> rounding;
};

struct TopkScheme {
  double fraction;
};

struct RandkScheme {
  double fraction;
  bool unbiased;
};

/// `sign` with one plane, `qsgd` with more.
struct PlaneScheme {
  Word block;
  Word planes;
  QsgdRule rule;
};

/// A built-in compressor's format and settings: all that another back end needs to do the same.
using Scheme =
    std::variant<DenseScheme, TopkScheme, RandkScheme, PlaneScheme, RotatedSignScheme, IntScheme>;

}  // namespace gossip::formats
