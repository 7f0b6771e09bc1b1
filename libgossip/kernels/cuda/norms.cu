#include "libgossip/kernels/cuda/norms.hpp"

#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"
#include "libgossip/kernels/pass.hpp"

namespace gossip::cuda {
namespace {

__global__ void square_tiles(const Tile* tiles, Sum sum, double* of_tiles) {
  const Tile tile = tiles[blockIdx.x];
  const TensorSum values(sum, tile);
  double own = 0;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad quad = values.at(place);
    for (const double value : quad.at) own += value * value;
  });
  const double total = block_scan(own).total;
  if (threadIdx.x == 0) of_tiles[blockIdx.x] = total;
}

__global__ void add_tiles(const double* of_tiles, std::size_t tiles, double* result) {
  double own = 0;
  for (std::size_t i = threadIdx.x; i < tiles; i += block_threads) own += of_tiles[i];
  const double total = block_scan(own).total;
  if (threadIdx.x == 0) *result = total;
}

__global__ void scale_tiles(const Tile* tiles, Vector target, Sum values, const double* squares,
                            double max_norm) {
  const Tile tile = tiles[blockIdx.x];
  values.terms[0].scale = static_cast<float>(clip_factor(*squares, max_norm));
  const TensorSum scaled(values, tile);
  float* const tensor = tensor_of(target, tile);
  for_each_quad(tile, [&](const QuadPlace& place) { place.store(tensor, scaled.at(place)); });
}

}  // namespace

void sum_squares(const Tiling& tiling, const Sum& sum, double* squares) {
  tiling.for_each_tile(square_tiles, sum, squares + 1);
  launch(add_tiles, 1, tiling.stream(), squares + 1, tiling.tiles(), squares);
}

void clip(const Tiling& tiling, Vector target, Vector values, const double* squares,
          double max_norm) {
  tiling.for_each_tile(scale_tiles, target, Sum(values), squares, max_norm);
}

}  // namespace gossip::cuda
