#pragma once

#include "data/source.hpp"

#include <array>

namespace gossip::app {

/// Text as WikiText has it: words between spaces, and <eos> for the end of a line.
struct Corpus {
  [[nodiscard]] const std::vector<int>& of(Part part) const {
    return tokens[static_cast<int>(part)];
  }
  [[nodiscard]] std::string fingerprint() const;

  /// The training text's words, in order of appearance. Others are <unk>.
  std::vector<std::string> vocabulary;
  std::array<std::vector<int>, 3> tokens;
};

/// From a file, or a folder of files that are named train, valid and test.
Corpus load_corpus(const DataRequest& request);

}  // namespace gossip::app
