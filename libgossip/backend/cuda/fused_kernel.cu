// The fused pass. A block takes its tile row by row: it loads all operands, runs all steps on them,
// and stores those that have changed. The values to encode collect in shared memory meanwhile, so
// the compressor gets the whole tile without another read of global memory.
#include "compressors/cuda/halves.cuh"
#include "compressors/cuda/ints.cuh"
#include "compressors/cuda/key_histogram.cuh"
#include "compressors/cuda/planes.cuh"
#include "compressors/cuda/rotated_sign.cuh"
#include "libgossip/backend/cuda/steps.cuh"

// Five blocks on a multiprocessor leave each thread 48 registers. Turing holds only four.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define GOSSIP_RESIDENT_BLOCKS 4
#else
#define GOSSIP_RESIDENT_BLOCKS 5
#endif

namespace gossip::cuda {

extern __shared__ float4 dynamic_shared_memory[];  // NOLINT(*-avoid-c-arrays): device code

class NoCoder {
 public:
  __device__ NoCoder(const NoCodec& /*codec*/, const Tile& /*tile*/) {}
};

namespace {

static_assert(sizeof(Program) + sizeof(TileCodec) < 4000);

template <class Coder>
__device__ void run(const Step& step, Operands& operands, const Coder& coder, const Tile& tile,
                    const QuadPlace& place) {
  switch (step.kind) {
    case Step::Kind::assign:
      return steps::run(step.assign, operands);
    case Step::Kind::sgd:
      return steps::run(step.sgd, operands, tile);
    case Step::Kind::adam:
      return steps::run(step.adam, operands, tile);
    case Step::Kind::flow:
      return steps::run(step.flow, operands);
    case Step::Kind::check_range:
      return steps::run(step.check_range, operands, place);
    case Step::Kind::decode_add:
      return steps::run(step.decode_add, operands, coder, place);
    case Step::Kind::widen:
      return steps::run(step.widen, operands);
    case Step::Kind::narrow:
      return steps::run(step.narrow, operands);
  }
}

/// Roots and quotients in double precision need more registers than five blocks would leave.
template <class Codec>
constexpr int resident_blocks = std::is_same_v<Codec, SmallBlockCodec> ? 4 : GOSSIP_RESIDENT_BLOCKS;

template <class Codec>
__global__ void __launch_bounds__(block_threads, resident_blocks<Codec>)
    fused_pass(const Tile* tiles, const __grid_constant__ Program program,
               const __grid_constant__ Codec codec) {
  const Tile tile = tiles[blockIdx.x];
  const typename Codec::Coder coder(codec, tile);
  auto* const rows = reinterpret_cast<Quad*>(dynamic_shared_memory);
  Operands operands(program, tile, rows);
  const SharedTile encoded{rows + program.operands * block_threads};

  for (Word row = 0; row < tile_rows; ++row) {
    const QuadPlace place = QuadPlace::in_row(tile, row);
    // A rotation needs the threads past the end of the tensor too, for its padding.
    constexpr bool needs_whole_rows = std::is_same_v<Codec, RotatedSignCodec>;
    Quad value{};
    if (needs_whole_rows ? tile.first + row * row_elements < tile.size : place.holds(0)) {
      operands.load(place);
      for (int i = 0; i < program.step_count; ++i) {
        run(program.steps[i], operands, coder, tile, place);
      }
      operands.store(place);
      value = place.trimmed(operands[program.encoded]);
    }
    if (program.encodes()) encoded.own(row) = value;
  }

  if constexpr (!std::is_same_v<Codec, NoCodec>) {
    if (!program.encodes()) return;
    // The encoder reads other threads' values, and may overwrite a message that they have decoded.
    __syncthreads();
    coder.encode(program.message, encoded);
  }
}

constexpr int shared_bytes(int operands, bool encodes) {
  return static_cast<int>((operands * row_elements + (encodes ? block_elements : 0)) *
                          sizeof(float));
}

template <class Codec>
void launch_with(const Tiling& tiling, const Program& program, const Codec& codec) {
  if (tiling.tiles() == 0) return;
  if (program.encodes()) {
    // The limit is that of the largest program, since other threads may launch this kernel too.
    check(cudaFuncSetAttribute(fused_pass<Codec>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared_bytes(Program::max_operands, true)),
          "reserving shared memory");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(tiling.tiles()));
  config.blockDim = dim3(block_threads);
  config.dynamicSmemBytes = shared_bytes(program.operands, program.encodes());
  config.stream = tiling.stream();
  check(cudaLaunchKernelEx(&config, fused_pass<Codec>, tiling.table_of_tiles(), program, codec),
        "launching a kernel");
}

}  // namespace

void launch_program(const Tiling& tiling, const Program& program, const TileCodec& codec) {
  std::visit([&](const auto& each) { launch_with(tiling, program, each); }, codec);
}

}  // namespace gossip::cuda
