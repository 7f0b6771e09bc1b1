#include "libgossip/kernels/cuda/ranges.hpp"

#include "compressors/cuda/halves.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

__global__ void add_range(float* total, const float* part, std::size_t count) {
  const std::size_t first = std::size_t{blockIdx.x} * block_elements;
  const auto size =
      static_cast<std::uint32_t>(count - first < block_elements ? count - first : block_elements);
  for_each_quad(Tile{0, 0, size, 0, 0}, [&](const QuadPlace& place) {
    place.add(total + first, 1, place.load(part + first));
  });
}

__device__ std::size_t own_element() {
  return std::size_t{blockIdx.x} * block_threads + threadIdx.x;
}

__global__ void round_range(formats::Half format, std::uint16_t* halves, const float* values,
                            std::size_t count) {
  const std::size_t i = own_element();
  if (i < count) halves[i] = static_cast<std::uint16_t>(formats::narrow(format, values[i]));
}

__global__ void widen_range(formats::Half format, float* values, const std::uint16_t* halves,
                            bool add, std::size_t count) {
  const std::size_t i = own_element();
  if (i < count) values[i] = (add ? values[i] : 0.0F) + formats::widen(format, halves[i]);
}

}  // namespace

void accumulate(std::span<float> total, const float* part, Stream stream) {
  launch(add_range, ceil_div(total.size(), block_elements), stream, total.data(), part,
         total.size());
}

void round_to_halves(formats::Half format, std::uint16_t* halves, std::span<const float> values,
                     Stream stream) {
  launch(round_range, ceil_div(values.size(), block_threads), stream, format, halves, values.data(),
         values.size());
}

void widen_halves(formats::Half format, std::span<float> values, const std::uint16_t* halves,
                  bool add, Stream stream) {
  launch(widen_range, ceil_div(values.size(), block_threads), stream, format, values.data(), halves,
         add, values.size());
}

}  // namespace gossip::cuda
