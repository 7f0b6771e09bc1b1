#pragma once

#include "compressors/formats/sparse.hpp"
#include "core/cuda/tiling.hpp"
#include "core/vector.hpp"

namespace gossip::cuda {

using formats::Word;

/// The digits found so far, and how many of the keys that start with them are among the best k.
/// At the end that is the k-th key, and the number of its ties to take.
struct Cut {
  Word prefix;
  Word wanted;
};

__device__ inline Word key_of(float value) {
  return static_cast<Word>(formats::magnitude_key(value));
}

/// Finds the k-th largest key of every tensor at once, exactly, digit by digit from the top.
class RadixSelect {
 public:
  explicit RadixSelect(const Tiling& tiling);

  /// Returns each tensor's cut, in device memory.
  const Cut* find_cuts(const Sum& sum, const Word* kept_counts);

 private:
  const Tiling& tiling_;
  std::shared_ptr<Cut> cuts_;
  std::shared_ptr<Word> histograms_;
};

}  // namespace gossip::cuda
