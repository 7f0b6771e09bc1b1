#pragma once

#include "data/dataset.hpp"

namespace gossip::app {

struct NpyFile {
  std::vector<std::size_t> shape;
  Numbers values;  // in C order
};

/// Reads NumPy's format, with booleans, integers, or floats of 4 or 8 bytes.
NpyFile read_npy(const std::string& path);

}  // namespace gossip::app
