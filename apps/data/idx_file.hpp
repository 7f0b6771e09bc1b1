#pragma once

#include "data/dataset.hpp"

#include <string>
#include <vector>

namespace gossip::app {

struct IdxFile {
  std::vector<std::size_t> shape;
  Numbers values;
};

/// Reads any IDX file, gzipped or not. Memory grows with what the file holds, not with what its
/// header promises.
IdxFile read_idx(const std::string& path);

/// Returns true if the file, gzipped or not, starts with an IDX magic number.
bool starts_as_idx(const std::string& path);

}  // namespace gossip::app
