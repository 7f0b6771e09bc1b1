// Once the cut is known, an element's place in the message is the number of selected ones before
// it: a count for each tile, a scan over the tiles, and a scan within each.
#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/radix_select.cuh"
#include "compressors/cuda/tile_share.cuh"
#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

/// Two counts that one addition advances: keys above the cut in the low half, ties in the high.
using Tally = unsigned long long;  // the type that shuffles take

__device__ Word above_in(Tally tally) { return static_cast<Word>(tally); }
__device__ Word ties_in(Tally tally) { return static_cast<Word>(tally >> word_bits); }

__device__ Tally tally_of(const Quad& quad, const QuadPlace& place, Word k, const Cut& cut) {
  const Word key = key_of(quad.at[k]);
  if (!place.holds(k) || key < cut.prefix) return 0;
  return key > cut.prefix ? 1 : Tally{1} << word_bits;
}

__device__ Tally tally_of(const Quad& quad, const QuadPlace& place, const Cut& cut) {
  Tally tally = 0;
  for (Word k = 0; k < quad_size; ++k) tally += tally_of(quad, place, k, cut);
  return tally;
}

struct Selection {
  const Word* kept_counts;
  const Cut* cuts;
  Tally* tallies;  // of each tile; after the scan, of all that come before it

  [[nodiscard]] __device__ TopkFormat format(const Tile& tile) const {
    return {tile.size, kept_counts[tile.tensor]};
  }
};

/// Also clears the index words, into which the entries will be OR-ed.
__global__ void tally_tiles(const Tile* tiles, Parts parts, Sum sum, Selection selection) {
  const Tile tile = tiles[blockIdx.x];
  const TensorSum values(sum, tile);
  const Cut cut = selection.cuts[tile.tensor];
  Tally own = 0;
  for_each_quad(tile,
                [&](const QuadPlace& place) { own += tally_of(values.at(place), place, cut); });
  const Tally total = block_scan(own).total;
  if (threadIdx.x == 0) selection.tallies[blockIdx.x] = total;

  const TopkFormat format = selection.format(tile);
  for_each_item(tile, format.words() - format.low_offset(), [&](std::uint64_t word) {
    field<Word>(parts.of(tile), format.low_offset())[word] = 0;
  });
}

__global__ void scan_tallies(const Tile* heads, Tally* all_tallies) {
  const Tile head = heads[blockIdx.x];
  Tally* const tallies = all_tallies + head.head;
  block_scan_range(
      head.siblings(), [&](std::size_t i) { return tallies[i]; },
      [&](std::size_t i, Tally before) { tallies[i] = before; });
}

__device__ void write_entry(const TopkFormat& format, std::byte* part, Word j, Word index,
                            float value) {
  field<float>(part, 0)[j] = value;
  const std::uint64_t low_bit = std::uint64_t{j} * format.low_bits;
  const std::uint64_t low = std::uint64_t{index & format.low_mask()} << (low_bit % word_bits);
  Word* const low_words = field<Word>(part, format.low_offset() + low_bit / word_bits);
  if (static_cast<Word>(low) != 0) atomicOr(low_words, static_cast<Word>(low));
  if (low >> word_bits != 0) atomicOr(low_words + 1, static_cast<Word>(low >> word_bits));
  const std::uint64_t high_bit = std::uint64_t{index >> format.low_bits} + j;
  atomicOr(field<Word>(part, format.high_offset() + high_bit / word_bits),
           Word{1} << (high_bit % word_bits));
}

__global__ void write_entries(const Tile* tiles, Parts parts, Sum sum, Selection selection) {
  const Tile tile = tiles[blockIdx.x];
  const TensorSum values(sum, tile);
  const TopkFormat format = selection.format(tile);
  const Cut cut = selection.cuts[tile.tensor];
  Tally carry = selection.tallies[blockIdx.x];
  // Every thread takes part in every scan, also past the tensor's end.
  for (Word first = tile.first; first < tile.end(); first += quad_size * block_threads) {
    const QuadPlace place{first + quad_size * threadIdx.x, tile.size};
    const Quad quad = values.at(place);
    const Scan<Tally> scan = block_scan(tally_of(quad, place, cut));
    Tally before = carry + scan.before;
    carry += scan.total;
    for (Word k = 0; k < quad_size; ++k) {
      const Tally own = tally_of(quad, place, k, cut);
      if (above_in(own) == 1 || (ties_in(own) == 1 && ties_in(before) < cut.wanted)) {
        const Word j = above_in(before) + min(ties_in(before), cut.wanted);
        write_entry(format, parts.of(tile), j, place.i + k, quad.at[k]);
      }
      before += own;
    }
  }
}

/// How many entries come before each word of the high bits.
struct Ranks {
  const Word* kept_counts;
  const std::size_t* starts;  // of each tensor
  Word* values;
};

__global__ void rank_words(const Tile* heads, Parts parts, Ranks ranks) {
  const Tile head = heads[blockIdx.x];
  const TopkFormat format(head.size, ranks.kept_counts[head.tensor]);
  const Word* const high = field<Word>(parts.of(head), format.high_offset());
  block_scan_range(
      format.high_words(), [&](std::size_t w) { return static_cast<Word>(__popc(high[w])); },
      [&](std::size_t w, Word before) { ranks.values[ranks.starts[head.tensor] + w] = before; });
}

/// A thread for each of the high bits. Indices are distinct, so no two add to one element.
__global__ void scatter_entries(const Tile* tiles, Parts parts, Vector target, float scale,
                                Ranks ranks) {
  const Tile tile = tiles[blockIdx.x];
  const TopkFormat format(tile.size, ranks.kept_counts[tile.tensor]);
  const std::byte* const part = parts.of(tile);
  for_each_item(tile, format.high_words() * word_bits, [&](std::uint64_t bit) {
    const Word word = field<Word>(part, format.high_offset())[bit / word_bits];
    const Word own = Word{1} << (bit % word_bits);
    const Word j = ranks.values[ranks.starts[tile.tensor] + bit / word_bits] +
                   static_cast<Word>(__popc(word & (own - 1)));
    if ((word & own) == 0 || j >= format.kept) return;
    const Word index = static_cast<Word>(bit - j) << format.low_bits |
                       format.low_part(field<Word>(part, format.low_offset()), j);
    if (index < tile.size) tensor_of(target, tile)[index] += scale * field<float>(part, 0)[j];
  });
}

class TopkCoder final : public DeviceCoder {
 public:
  TopkCoder(const CoderContext& context, double fraction)
      : context_(context),
        kept_(context.kept_counts(fraction)),
        select_(context.tiling),
        tallies_(context.tiling.scratch<Tally>(context.tiling.tiles())) {
    const Layout& layout = context.tiling.layout();
    std::vector<std::size_t> starts{0};
    for (std::size_t tensor = 0; tensor < layout.tensors(); ++tensor) {
      const auto size = static_cast<Word>(layout.size(tensor));
      starts.push_back(starts.back() +
                       (size == 0 ? 0 : TopkFormat(size, kept_count(fraction, size)).high_words()));
    }
    rank_starts_ = context.tiling.table(starts);
    ranks_ = context.tiling.scratch<Word>(starts.back());
  }

  void encode(const Message& message, const Sum& sum) override {
    const Tiling& tiling = context_.tiling;
    const Selection selection{kept_.get(), select_.find_cuts(sum, kept_.get()), tallies_.get()};
    tiling.for_each_tile(tally_tiles, context_.parts(message), sum, selection);
    tiling.for_each_tensor(scan_tallies, tallies_.get());
    tiling.for_each_tile(write_entries, context_.parts(message), sum, selection);
  }

  void decode_add(Vector target, float scale, const Message& message) override {
    const Ranks ranks{kept_.get(), rank_starts_.get(), ranks_.get()};
    context_.tiling.for_each_tensor(rank_words, context_.parts(message), ranks);
    context_.tiling.for_each_tile(scatter_entries, context_.parts(message), target, scale, ranks);
  }

 private:
  CoderContext context_;
  std::shared_ptr<const Word> kept_;
  RadixSelect select_;
  std::shared_ptr<Tally> tallies_;
  std::shared_ptr<const std::size_t> rank_starts_;
  std::shared_ptr<Word> ranks_;
};

}  // namespace

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, TopkScheme scheme) {
  return std::make_unique<TopkCoder>(context, scheme.fraction);
}

}  // namespace gossip::cuda
