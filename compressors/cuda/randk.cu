#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/tile_share.cuh"
#include "compressors/formats/sparse.hpp"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

/// Evaluates a sum at one element, and rounds as the CPU does.
__device__ float element_of(const Sum& sum, const Tile& tile, Word i) {
  float total = 0;
  bool has_terms = false;
  for (int t = 0; t < sum.count; ++t) {
    float* const tensor = tensor_of(sum.terms[t].vector, tile);
    if (tensor == nullptr) continue;
    const DataType type = sum.terms[t].vector.type_of(tile.tensor);
    const float term = sum.terms[t].scale *
                       (type == DataType::float32 ? tensor[i] : widen(type, as_halves(tensor)[i]));
    total = has_terms ? total + term : term;
    has_terms = true;
  }
  return total;
}

__global__ void gather_random(const Tile* tiles, MessageView message,
                              const __grid_constant__ Sum sum, const Word* kept_counts,
                              bool unbiased) {
  const Tile tile = tiles[blockIdx.x];
  const Word kept = kept_counts[tile.tensor];
  TileShare(tile, kept).for_each([&](Word j) {
    const float gain = unbiased ? static_cast<float>(static_cast<double>(tile.size) / kept) : 1;
    const Word i = RandomPositions(tile.size, kept, message.random(tile)).at(j);
    field<float>(message.part(tile), 0)[j] = gain * element_of(sum, tile, i);
  });
}

// The positions are distinct, so no two threads add to one element.
__global__ void scatter_random(const Tile* tiles, MessageView message, Vector target, float scale,
                               const Word* kept_counts) {
  const Tile tile = tiles[blockIdx.x];
  const Word kept = kept_counts[tile.tensor];
  TileShare(tile, kept).for_each([&](Word j) {
    const Word i = RandomPositions(tile.size, kept, message.random(tile)).at(j);
    tensor_of(target, tile)[i] += scale * field<float>(message.part(tile), 0)[j];
  });
}

class RandkKernels final : public SparseKernels {
 public:
  RandkKernels(const Tiling& tiling, RandkScheme scheme)
      : tiling_(tiling), kept_(kept_counts(tiling, scheme.fraction)), unbiased_(scheme.unbiased) {}

  [[nodiscard]] TileCodec in_pass() const override { return NoCodec{}; }

  void finish_encoding(const MessageView& message, const Sum& sum) override {
    tiling_.for_each_tile(gather_random, message, sum, kept_.get(), unbiased_);
  }
  void decode_add(Vector target, float scale, const MessageView& message) override {
    tiling_.for_each_tile(scatter_random, message, target, scale, kept_.get());
  }

 private:
  const Tiling& tiling_;
  std::shared_ptr<const Word> kept_;
  bool unbiased_;
};

}  // namespace

std::unique_ptr<CodecKernels> make_kernels(const Tiling& tiling, RandkScheme scheme) {
  return std::make_unique<RandkKernels>(tiling, scheme);
}

}  // namespace gossip::cuda
