// The kernels that finish `sign` and `qsgd` after the fused pass has computed partial sums of
// norms.
#include "compressors/cuda/planes.cuh"

#include "compressors/cuda/device_codec.hpp"

namespace gossip::cuda {
namespace {

using namespace formats;

/// A block's pieces are added in a fixed tree, in which one warp adds this many at each level.
constexpr Word pieces_per_warp = 16 * warp_threads;

/// Runs the level of that tree whose operands are `stride` spans apart. Its sums replace the first
/// operand, or become the block's scale at the root.
__global__ void add_pieces(const Tile* tiles, MessageView message,
                           const __grid_constant__ PlaneCodec codec, Word stride) {
  const Tile tile = tiles[blockIdx.x];
  const PlaneCoder coder(codec, tile);
  coder.for_each_piece([&](const Piece& piece) {
    const Word size = coder.format().block_size(piece.block);
    const Word first_span = piece.block * codec.scheme.block / span_elements;
    const Word pieces =
        (piece.block * codec.scheme.block + size - 1) / span_elements - first_span + 1;
    const Word own = piece.first / span_elements - first_span;
    const Word reach = stride * pieces_per_warp;
    const bool is_finished = stride > 1 && pieces <= stride;
    if (is_finished || (own & (reach - 1)) != 0) return;

    double* const sums = coder.sums_of(piece.block) + first_span;
    double total = 0;
    for (Word i = own + lane_index() * stride; i < min(own + reach, pieces);
         i += warp_threads * stride) {
      total += sums[i];
    }
    total = warp_sum(total);
    if (lane_index() != 0) return;

    if (pieces > reach) {
      sums[own] = total;
      return;
    }
    coder.set_scale(message, piece.block, total);
    if (coder.is_sign()) return;
    codec.factors[codec.starts[tile.tensor] + piece.block] = codec.scheme.rule.factor(total);
  });
}

/// A level depends on its block's norm, so with large blocks `qsgd` reads its operands again.
__global__ void pack_levels(const Tile* tiles, MessageView message, const __grid_constant__ Sum sum,
                            const __grid_constant__ PlaneCodec codec) {
  __shared__ Quad quads[block_elements / quad_size];  // NOLINT(*-avoid-c-arrays): device code
  const Tile tile = tiles[blockIdx.x];
  const SharedTile values{quads};
  const Column column = Column::load(sum, tile);
  for (Word row = 0; row < tile_rows; ++row) {
    values.own(row) = QuadPlace::in_row(tile, row).trimmed(column.rows[row]);
  }
  __syncthreads();

  const PlaneCoder coder(codec, tile);
  const float* const factors = codec.factors + codec.starts[tile.tensor];
  coder.pack_levels(message, values, coder.span_first(), coder.span_end(),
                    [&](Word i) { return factors[codec.block.quotient(i)]; });
}

class PlaneKernels final : public CodecKernels {
 public:
  PlaneKernels(const Tiling& tiling, PlaneScheme scheme) : tiling_(tiling), scheme_(scheme) {
    std::vector<std::size_t> starts{0};
    for (std::size_t tensor = 0; tensor < tiling.layout().tensors(); ++tensor) {
      const std::size_t size = tiling.layout().size(tensor);
      const std::size_t spans = ceil_div(size, span_elements);
      starts.push_back(starts.back() + ceil_div(size, scheme.block) + spans);
      max_pieces_ =
          std::max(max_pieces_, std::min(spans, ceil_div(scheme.block, span_elements) + 1));
    }
    starts_ = tiling.table(starts);
    piece_sums_ = tiling.scratch<double>(starts.back());
    factors_ = tiling.scratch<float>(scheme.planes > 1 ? starts.back() : 0);
  }

  [[nodiscard]] TileCodec in_pass() const override {
    return SmallBlockCoder::takes(scheme_) ? TileCodec(SmallBlockCodec{codec()}) : codec();
  }

  void finish_encoding(const MessageView& message, const Sum& sum) override {
    if (SmallBlockCoder::takes(scheme_)) return;
    for (Word stride = 1; stride == 1 || stride < max_pieces_; stride *= pieces_per_warp) {
      tiling_.for_each_tile(add_pieces, message, codec(), stride);
    }
    if (scheme_.planes > 1) tiling_.for_each_tile(pack_levels, message, sum, codec());
  }

 private:
  [[nodiscard]] PlaneCodec codec() const {
    return {scheme_, starts_.get(), piece_sums_.get(), factors_.get()};
  }

  const Tiling& tiling_;
  PlaneScheme scheme_;
  std::size_t max_pieces_ = 0;  // No block has more pieces than this.
  std::shared_ptr<const std::size_t> starts_;
  std::shared_ptr<double> piece_sums_;
  std::shared_ptr<float> factors_;
};

}  // namespace

std::unique_ptr<CodecKernels> make_kernels(const Tiling& tiling, PlaneScheme scheme) {
  return std::make_unique<PlaneKernels>(tiling, scheme);
}

}  // namespace gossip::cuda
