// `sign` and `qsgd`. Each warp has a span of 512 elements, with a lane for each element of a group,
// so that a ballot makes a word of the message. A block's norm is summed in two fixed steps: over
// each piece that lies in one span, then over the pieces.
#include "compressors/cuda/device_codec.hpp"
#include "compressors/cuda/tile_share.cuh"
#include "core/cuda/collectives.cuh"
#include "core/cuda/quads.cuh"

namespace gossip::cuda {
namespace {

using namespace formats;

constexpr Word span_elements = block_elements / block_warps;

struct Span {
  Word first;
  Word end;  // at or before `first` if the tensor ends before this warp's span

  __device__ explicit Span(const Tile& tile)
      : first(tile.first + warp_index() * span_elements),
        end(min(first + span_elements, tile.size)) {}
};

struct Workspace {
  PlaneScheme scheme;
  const std::size_t* starts;  // of each tensor, in the next two
  double* piece_sums;         // at block + span, which no two pieces share
  float* factors;             // at block

  [[nodiscard]] __device__ PlaneFormat format(const Tile& tile) const {
    return {tile.size, scheme.block, scheme.planes};
  }
};

/// Packs the planes of the warp's span. `level_of(i, value)` is asked only if there are levels.
template <class LevelOf>
__device__ void pack_span(const Tile& tile, const PlaneFormat& format, std::byte* part,
                          const TensorSum& values, const LevelOf& level_of) {
  const Span span(tile);
  for (Word group = span.first; group < span.end; group += word_bits) {
    const Word i = group + lane_index();
    const float value = i < span.end ? values.at(i) : 0;
    const Word level = i < span.end && format.planes > 1 ? level_of(i, value) : 0;
    const Word code = level << 1 | (value < 0 ? 1 : 0);
    Word own_word = 0;
    for (Word plane = 0; plane < format.planes; ++plane) {
      const Word word = __ballot_sync(whole_warp, static_cast<int>(code >> plane & 1));
      if (plane == lane_index()) own_word = word;
    }
    if (lane_index() < format.planes) {
      field<Word>(part, format.group_offset(group))[lane_index()] = own_word;
    }
  }
}

__global__ void sum_pieces(const Tile* tiles, Parts parts, Sum sum, Workspace work) {
  const Tile tile = tiles[blockIdx.x];
  const PlaneFormat format = work.format(tile);
  const TensorSum values(sum, tile);
  const Span span(tile);
  double* const sums = work.piece_sums + work.starts[tile.tensor] + span.first / span_elements;
  for (Word first = span.first; first < span.end;) {
    const Word block = first / format.block;
    const Word end = min(span.end, block * format.block + format.block_size(block));
    double total = 0;
    for (Word i = first + lane_index(); i < end; i += warp_threads) {
      const double value = values.at(i);
      total += format.planes == 1 ? fabs(value) : value * value;
    }
    total = warp_sum(total);
    if (lane_index() == 0) sums[block] = total;
    first = end;
  }
  // Signs need no norm, so they are packed while the values are in cache.
  if (format.planes == 1) {
    pack_span(tile, format, parts.of(tile), values, [](Word /*i*/, float /*value*/) { return 0U; });
  }
}

/// A block is finished by the warp in whose span it starts.
__global__ void finish_scales(const Tile* tiles, Parts parts, Workspace work) {
  const Tile tile = tiles[blockIdx.x];
  const PlaneFormat format = work.format(tile);
  const Span span(tile);
  const std::size_t start = work.starts[tile.tensor];
  for (Word block = span.first == 0 ? 0 : (span.first - 1) / format.block + 1;
       std::uint64_t{block} * format.block < span.end; ++block) {
    const Word size = format.block_size(block);
    const Word last_span = (block * format.block + size - 1) / span_elements;
    double total = 0;
    for (Word s = span.first / span_elements + lane_index(); s <= last_span; s += warp_threads) {
      total += work.piece_sums[start + block + s];
    }
    total = warp_sum(total);
    if (lane_index() != 0) continue;
    float& scale = field<float>(parts.of(tile), 0)[block];
    if (format.planes == 1) {
      scale = static_cast<float>(total / size);
    } else {
      scale = work.scheme.rule.unit(total, size);
      work.factors[start + block] = work.scheme.rule.factor(total);
    }
  }
}

__global__ void pack_levels(const Tile* tiles, Parts parts, Sum sum, Workspace work,
                            Origin origin) {
  const Tile tile = tiles[blockIdx.x];
  const PlaneFormat format = work.format(tile);
  const Dither dither(random_of(origin, tile));
  const float* const factors = work.factors + work.starts[tile.tensor];
  const auto top = static_cast<float>(work.scheme.rule.levels);
  pack_span(tile, format, parts.of(tile), TensorSum(sum, tile), [&](Word i, float value) {
    const float level = fabsf(value) * factors[i / format.block] + dither.at(i);
    return static_cast<Word>(level < top ? level : top);
  });
}

__global__ void add_planes(const Tile* tiles, Parts parts, Vector target, float scale,
                           PlaneScheme scheme) {
  const Tile tile = tiles[blockIdx.x];
  const PlaneFormat format{tile.size, scheme.block, scheme.planes};
  const float* const units = field<float>(parts.of(tile), 0);
  float* const tensor = tensor_of(target, tile);
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Word* const words = field<Word>(parts.of(tile), format.group_offset(place.i));
    Quad quad{};
    for (Word k = 0; k < quad_size; ++k) {
      const Word bit = (place.i + k) % word_bits;
      Word level = format.planes == 1 ? 1 : 0;
      for (Word plane = format.planes - 1; plane > 0; --plane) {
        level = 2 * level + (words[plane] >> bit & 1);
      }
      const float unit = place.holds(k) ? units[(place.i + k) / format.block] : 0;
      const float magnitude = static_cast<float>(level) * unit;
      quad.at[k] = (words[0] >> bit & 1) != 0 ? -magnitude : magnitude;
    }
    place.add(tensor, scale, quad);
  });
}

class PlaneCoder final : public DeviceCoder {
 public:
  PlaneCoder(const CoderContext& context, PlaneScheme scheme) : context_(context), scheme_(scheme) {
    const Layout& layout = context.tiling.layout();
    std::vector<std::size_t> starts{0};
    for (std::size_t tensor = 0; tensor < layout.tensors(); ++tensor) {
      const std::size_t size = layout.size(tensor);
      starts.push_back(starts.back() + ceil_div(size, scheme.block) +
                       ceil_div(size, span_elements));
    }
    starts_ = context.tiling.table(starts);
    piece_sums_ = context.tiling.scratch<double>(starts.back());
    factors_ = context.tiling.scratch<float>(scheme.planes > 1 ? starts.back() : 0);
  }

  void encode(const Message& message, const Sum& sum) override {
    const Tiling& tiling = context_.tiling;
    const Parts parts = context_.parts(message);
    const Workspace work{scheme_, starts_.get(), piece_sums_.get(), factors_.get()};
    tiling.for_each_tile(sum_pieces, parts, sum, work);
    tiling.for_each_tile(finish_scales, parts, work);
    if (scheme_.planes > 1) tiling.for_each_tile(pack_levels, parts, sum, work, message.origin);
  }

  void decode_add(Vector target, float scale, const Message& message) override {
    context_.tiling.for_each_tile(add_planes, context_.parts(message), target, scale, scheme_);
  }

 private:
  CoderContext context_;
  PlaneScheme scheme_;
  std::shared_ptr<const std::size_t> starts_;
  std::shared_ptr<double> piece_sums_;
  std::shared_ptr<float> factors_;
};

}  // namespace

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, PlaneScheme scheme) {
  return std::make_unique<PlaneCoder>(context, scheme);
}

}  // namespace gossip::cuda
