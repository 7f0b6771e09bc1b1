// Only integers are added atomically, so the result does not depend on the order.
#include "compressors/cuda/radix_select.cuh"

#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

constexpr Word key_bits = 31;
constexpr Word digit_bits = 11;
constexpr Word digit_values = Word{1} << digit_bits;

struct Digit {
  Word shift;
  Word bits;

  [[nodiscard]] GOSSIP_HOST_DEVICE bool is_first() const { return shift + bits == key_bits; }
};

__global__ void count_digits(const Tile* tiles, Sum sum, Digit digit, const Cut* cuts,
                             Word* histograms) {
  __shared__ Word counts[digit_values];  // NOLINT(*-avoid-c-arrays): device code
  for (Word value = threadIdx.x; value < digit_values; value += block_threads) counts[value] = 0;
  __syncthreads();

  const Tile tile = tiles[blockIdx.x];
  const TensorSum values(sum, tile);
  const Word prefix = digit.is_first() ? 0 : cuts[tile.tensor].prefix;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad quad = values.at(place);
    for (Word k = 0; k < quad_size; ++k) {
      const Word leading = key_of(quad.at[k]) >> digit.shift;
      if (place.holds(k) && leading >> digit.bits == prefix) {
        atomicAdd(&counts[leading - (prefix << digit.bits)], 1U);
      }
    }
  });
  __syncthreads();

  Word* const histogram = histograms + std::size_t{tile.tensor} * digit_values;
  for (Word value = threadIdx.x; value < digit_values; value += block_threads) {
    if (counts[value] != 0) atomicAdd(&histogram[value], counts[value]);
  }
}

/// Also clears the histogram for its next use.
__global__ void pick_digit(const Tile* heads, Digit digit, const Word* kept_counts, Cut* cuts,
                           Word* histograms) {
  constexpr Word values_per_thread = digit_values / block_threads;
  const Word tensor = heads[blockIdx.x].tensor;
  const Cut cut = digit.is_first() ? Cut{0, kept_counts[tensor]} : cuts[tensor];
  Word* const histogram = histograms + std::size_t{tensor} * digit_values;

  // Thread 0 has the largest digits. The scan's barrier lies between reading and writing the cut.
  const Word highest = digit_values - 1 - threadIdx.x * values_per_thread;
  Word own = 0;
  for (Word k = 0; k < values_per_thread; ++k) own += histogram[highest - k];
  Word above = block_scan(own).before;
  for (Word k = 0; k < values_per_thread; ++k) {
    const Word count = histogram[highest - k];
    histogram[highest - k] = 0;
    if (above < cut.wanted && cut.wanted <= above + count) {
      cuts[tensor] = {cut.prefix << digit.bits | (highest - k), cut.wanted - above};
    }
    above += count;
  }
}

}  // namespace

RadixSelect::RadixSelect(const Tiling& tiling)
    : tiling_(tiling),
      cuts_(tiling.scratch<Cut>(tiling.layout().tensors())),
      histograms_(tiling.scratch<Word>(tiling.layout().tensors() * digit_values)) {}

const Cut* RadixSelect::find_cuts(const Sum& sum, const Word* kept_counts) {
  for (const Digit digit : {Digit{20, digit_bits}, Digit{10, 10}, Digit{0, 10}}) {
    tiling_.for_each_tile(count_digits, sum, digit, cuts_.get(), histograms_.get());
    tiling_.for_each_tensor(pick_digit, digit, kept_counts, cuts_.get(), histograms_.get());
  }
  return cuts_.get();
}

}  // namespace gossip::cuda
