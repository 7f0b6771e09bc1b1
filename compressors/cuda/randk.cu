#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/tile_share.cuh"
#include "compressors/formats/sparse.hpp"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

__device__ Word position_of(std::uint64_t entry, Word kept, const Tile& tile,
                            const Origin& origin) {
  return RandomPositions(tile.size, kept, random_of(origin, tile)).at(static_cast<Word>(entry));
}

__global__ void gather_random(const Tile* tiles, Parts parts, Sum sum, const Word* kept_counts,
                              Origin origin, bool unbiased) {
  const Tile tile = tiles[blockIdx.x];
  const Word kept = kept_counts[tile.tensor];
  for_each_item(tile, kept, [&](std::uint64_t j) {
    const float gain = unbiased ? static_cast<float>(static_cast<double>(tile.size) / kept) : 1;
    field<float>(parts.of(tile), 0)[j] =
        gain * TensorSum(sum, tile).at(position_of(j, kept, tile, origin));
  });
}

// The positions are distinct, so no two threads add to one element.
__global__ void scatter_random(const Tile* tiles, Parts parts, Vector target, float scale,
                               const Word* kept_counts, Origin origin) {
  const Tile tile = tiles[blockIdx.x];
  const Word kept = kept_counts[tile.tensor];
  for_each_item(tile, kept, [&](std::uint64_t j) {
    tensor_of(target, tile)[position_of(j, kept, tile, origin)] +=
        scale * field<float>(parts.of(tile), 0)[j];
  });
}

class RandkCoder final : public DeviceCoder {
 public:
  RandkCoder(const CoderContext& context, RandkScheme scheme)
      : context_(context),
        kept_(context.kept_counts(scheme.fraction)),
        unbiased_(scheme.unbiased) {}

  void encode(const Message& message, const Sum& sum) override {
    context_.tiling.for_each_tile(gather_random, context_.parts(message), sum, kept_.get(),
                                  message.origin, unbiased_);
  }
  void decode_add(Vector target, float scale, const Message& message) override {
    context_.tiling.for_each_tile(scatter_random, context_.parts(message), target, scale,
                                  kept_.get(), message.origin);
  }

 private:
  CoderContext context_;
  std::shared_ptr<const Word> kept_;
  bool unbiased_;
};

}  // namespace

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, RandkScheme scheme) {
  return std::make_unique<RandkCoder>(context, scheme);
}

}  // namespace gossip::cuda
