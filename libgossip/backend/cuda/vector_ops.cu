#include "libgossip/backend/cuda/vector_ops.hpp"

#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"

#include <gossip/experimental/pass.hpp>

namespace gossip::cuda {
namespace {

using formats::Word;

/// Returns the part of a range that this block works on, as a tile of a tensor at `offset`.
__device__ Tile own_tile(std::size_t count) {
  const std::size_t offset = std::size_t{blockIdx.x} * block_elements;
  const std::size_t size = count - offset < block_elements ? count - offset : block_elements;
  return {offset, 0, static_cast<Word>(size), 0, 0};
}

__global__ void add_range(float* total, const float* part, std::size_t count) {
  const Tile tile = own_tile(count);
  Column sum = Column::load(total + tile.offset, tile);
  const Column addend = Column::load(part + tile.offset, tile);
  for (Word row = 0; row < tile_rows; ++row) sum.rows[row].add(1, addend.rows[row]);
  sum.store(total + tile.offset, tile);
}

__global__ void round_range(DataType format, std::uint16_t* halves, const float* values,
                            std::size_t count) {
  const Tile tile = own_tile(count);
  const Column column = Column::load(values + tile.offset, tile);
  for (Word row = 0; row < tile_rows; ++row) {
    const QuadPlace place = QuadPlace::in_row(tile, row);
    for (Word k = 0; k < quad_size; ++k) {
      const auto half = static_cast<std::uint16_t>(narrow(format, column.rows[row].at[k]));
      if (place.holds(k)) halves[tile.offset + place.i + k] = half;
    }
  }
}

__global__ void widen_range(DataType format, float* values, const std::uint16_t* halves, bool add,
                            std::size_t count) {
  const Tile tile = own_tile(count);
  Column column = add ? Column::load(values + tile.offset, tile) : Column{};
  for (Word row = 0; row < tile_rows; ++row) {
    const QuadPlace place = QuadPlace::in_row(tile, row);
    for (Word k = 0; k < quad_size; ++k) {
      column.rows[row].at[k] +=
          widen(format, place.holds(k) ? halves[tile.offset + place.i + k] : 0);
    }
  }
  column.store(values + tile.offset, tile);
}

/// The tiles' sums are added in a fixed tree, in which one block adds this many at each level.
constexpr std::size_t sums_per_block = block_threads;

__global__ void square_tiles(const Tile* tiles, const __grid_constant__ Sum sum, double* of_tiles) {
  const Column column = Column::load(sum, tiles[blockIdx.x]);
  double own = 0;
  for (const Quad& quad : column.rows) {
    for (const double value : quad.at) own += value * value;
  }
  const double total = block_scan(own).total;
  if (threadIdx.x == 0) of_tiles[blockIdx.x] = total;
}

/// Runs the level of that tree whose operands are `stride` apart. A sum replaces its first operand.
__global__ void add_sums(double* sums, std::size_t count, std::size_t stride) {
  const std::size_t i = (blockIdx.x * sums_per_block + threadIdx.x) * stride;
  const double total = block_scan(i < count ? sums[i] : 0).total;
  if (threadIdx.x == 0) sums[i] = total;
}

__global__ void write_clip_factor(float* factor, const double* squares, double max_norm) {
  if (threadIdx.x == 0) *factor = static_cast<float>(clip_factor(*squares, max_norm));
}

// The kernel writes the host's copy itself, because a queued copy could wait behind a large
// message.
__global__ void mask_table(float** masked, float* const* table, std::size_t tensors,
                           const float* flag, float* flag_on_host) {
  const std::size_t i = std::size_t{blockIdx.x} * block_threads + threadIdx.x;
  if (i < tensors) masked[i] = *flag != 0 ? nullptr : table[i];
  if (i == 0) *flag_on_host = *flag;
}

}  // namespace

void accumulate(std::span<float> total, const float* part, Stream stream) {
  launch(add_range, ceil_div(total.size(), block_elements), stream, total.data(), part,
         total.size());
}

void round_to_halves(DataType format, std::uint16_t* halves, std::span<const float> values,
                     Stream stream) {
  launch(round_range, ceil_div(values.size(), block_elements), stream, format, halves,
         values.data(), values.size());
}

void widen_halves(DataType format, std::span<float> values, const std::uint16_t* halves, bool add,
                  Stream stream) {
  launch(widen_range, ceil_div(values.size(), block_elements), stream, format, values.data(),
         halves, add, values.size());
}

void sum_squares(const Tiling& tiling, const Sum& sum, double* squares) {
  tiling.for_each_tile(square_tiles, sum, squares);
  for (std::size_t stride = 1; stride < tiling.tiles(); stride *= sums_per_block) {
    launch(add_sums, ceil_div(tiling.tiles(), stride * sums_per_block), tiling.stream(), squares,
           tiling.tiles(), stride);
  }
}

void store_clip_factor(float* factor, const double* squares, double max_norm, Stream stream) {
  launch(write_clip_factor, 1, stream, factor, squares, max_norm);
}

void mask_gradients(std::span<float*> masked, float* const* table, const float* flag,
                    float* flag_on_host, Stream stream) {
  launch(mask_table, ceil_div(masked.size(), block_threads), stream, masked.data(), table,
         masked.size(), flag, flag_on_host);
}

}  // namespace gossip::cuda
