#pragma once

#include "compressors/cuda/tile_codecs.hpp"

#include <gossip/experimental/pass.hpp>

// The stages of a pass as the fused kernel takes them. `pass.hpp` says what each one computes.
namespace gossip::cuda {

/// An index into `Program::vectors`. The first of those is always the absent vector.
using Operand = std::uint8_t;

struct OperandSum {
  float scales[Sum::max_terms];      // NOLINT(*-avoid-c-arrays): device code reads it
  Operand operands[Sum::max_terms];  // NOLINT(*-avoid-c-arrays)
  int count;
};

namespace steps {

struct Assign {
  OperandSum sum;
  Operand target;
  Operand where;
  const float* factor;
};

/// What `Sgd` and `Adam` have in common.
struct LocalStep {
  Operand target;
  Operand z;
  Operand g;
  Operand m;
  float lr;
  float gradient_weight;
  const float* gradient_factor;
  const TensorOptions* tensor_options;
};

struct Sgd {
  LocalStep local;
  bool nesterov;
};

struct Adam {
  LocalStep local;
  Operand v;
  bool decoupled;
  const AdamCorrection* corrections;
};

struct Flow {
  Operand z;
  Operand in;
  Operand out;
  FlowWeights weights;
};

struct CheckRange {
  OperandSum sum;
  float limit;
  std::int64_t* found_in;
  std::int64_t step;
};

struct DecodeAdd {
  Operand target;
  float scale;
  MessageView message;
};

struct Widen {
  Operand master;
  Operand halves;
};

struct Narrow {
  Operand halves;
  Operand master;
};

}  // namespace steps

/// A tagged union, since device code cannot visit a `std::variant`.
struct Step {
  enum class Kind { assign, sgd, adam, flow, check_range, decode_add, widen, narrow };

  Step(const steps::Assign& step = {}) : kind(Kind::assign), assign(step) {}
  Step(const steps::Sgd& step) : kind(Kind::sgd), sgd(step) {}
  Step(const steps::Adam& step) : kind(Kind::adam), adam(step) {}
  Step(const steps::Flow& step) : kind(Kind::flow), flow(step) {}
  Step(const steps::CheckRange& step) : kind(Kind::check_range), check_range(step) {}
  Step(const steps::DecodeAdd& step) : kind(Kind::decode_add), decode_add(step) {}
  Step(const steps::Widen& step) : kind(Kind::widen), widen(step) {}
  Step(const steps::Narrow& step) : kind(Kind::narrow), narrow(step) {}

  Kind kind;
  union {
    steps::Assign assign;
    steps::Sgd sgd;
    steps::Adam adam;
    steps::Flow flow;
    steps::CheckRange check_range;
    steps::DecodeAdd decode_add;
    steps::Widen widen;
    steps::Narrow narrow;
  };
};

/// The work of one launch. It is passed by value, so it must stay under 4 KiB.
struct Program {
  static constexpr int max_steps = 16;
  /// With more, a block would need more shared memory than the oldest supported GPU has.
  static constexpr int max_operands = 9;

  Vector vectors[1 + max_operands];  // NOLINT(*-avoid-c-arrays): device code reads it
  int operands = 0;
  /// Bit i is set if operand i is read before it is overwritten.
  unsigned inputs = 0;
  /// It is true if some operand has tensors of a 16-bit type.
  bool has_halves = false;
  Step steps[max_steps];  // NOLINT(*-avoid-c-arrays)
  int step_count = 0;

  /// If this has bytes, the program ends by encoding `encoded` into it.
  MessageView message{};
  OperandSum encoded{};

  [[nodiscard]] GOSSIP_HOST_DEVICE bool encodes() const { return message.bytes != nullptr; }
};

/// Queues one launch that runs the program on all tiles.
void launch_program(const Tiling& tiling, const Program& program, const TileCodec& codec);

}  // namespace gossip::cuda
