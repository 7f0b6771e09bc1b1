// The statements that a back end can run. Algorithms add them through `Pass`.
#pragma once

#include <gossip/experimental/message.hpp>
#include <gossip/experimental/vector.hpp>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <variant>

namespace gossip {

struct AdamDecays {
  // These are 1 - β₁ and 1 - β₂. Storing a β near 1 as a float would lose most of those digits.
  float first = 0;
  float second = 0;
  float epsilon = 0;
  /// If true, the weight decay is added to the update direction as in AdamW, and not to the
  /// gradient.
  bool decoupled = false;
};

/// The hyperparameters of the local step that may differ between tensors.
struct TensorOptions {
  float weight_decay = 0;
  float lr_factor = 1;
  float momentum = 0;
  // These three are for Adam. Its bias corrections need β in double precision.
  float epsilon = 0;
  double beta1 = 0;
  double beta2 = 0;

  [[nodiscard]] GOSSIP_HOST_DEVICE AdamDecays adam_decays(bool decoupled) const {
    return {static_cast<float>(1 - beta1), static_cast<float>(1 - beta2), epsilon, decoupled};
  }

  friend bool operator==(const TensorOptions&, const TensorOptions&) = default;
};

/// Adam's bias corrections after t steps of a tensor: 1 / (1 - β₁^t) and 1 / sqrt(1 - β₂^t).
struct AdamCorrection {
  float first = 1;
  float second = 1;

  friend bool operator==(const AdamCorrection&, const AdamCorrection&) = default;
};

/// One direction of a `stages::Flow`.
struct FlowWeight {
  float share = 0;
  /// The push-sum weight of the worker that the public copy belongs to.
  float y = 1;
};

struct FlowWeights {
  FlowWeight in;
  FlowWeight out;
};

/// Returns the factor by which `torch.nn.utils.clip_grad_norm_` scales the gradient.
GOSSIP_HOST_DEVICE inline double clip_factor(double squared_norm, double max_norm) {
  const double factor = max_norm / (std::sqrt(squared_norm) + 1e-6);
  return factor > 1 ? 1 : factor;
}

/// Returns the value of a stage's optional factor.
GOSSIP_HOST_DEVICE inline float factor_at(const float* factor) {
  return factor != nullptr ? *factor : 1;
}

/// Returns true if the magnitude reaches the limit. NaN counts only if the limit is infinite.
GOSSIP_HOST_DEVICE inline bool is_out_of_range(float magnitude, float limit) {
  return limit > FLT_MAX ? !(magnitude <= FLT_MAX) : magnitude >= limit;
}

namespace stages {

/// target = sum. If `where` is given, only the elements at which it is not 0 are assigned.
struct Assign {
  Vector target;
  Sum sum;
  Vector where{};
  /// If it is given, this number in the back end's memory multiplies a sum of one unscaled vector.
  const float* factor = nullptr;
};

///   g = gradient_weight * g + weight_decay * z;  m = momentum * m + g
///   target -= lr * (nesterov ? g + momentum * m : m)
///
/// The gradient is only read. A tensor without one is skipped. If `gradient_factor` is given, that
/// number in the back end's memory multiplies g before anything else does.
struct Sgd {
  Vector z;
  Vector g;
  Vector m;  // It is absent if there is no momentum.
  const TensorOptions* tensor_options = nullptr;
  float lr = 0;
  bool nesterov = false;
  Vector target = z;
  float gradient_weight = 1;
  const float* gradient_factor = nullptr;
};

/// target -= lr * d, where d is the update direction of `torch.optim.Adam` or `AdamW`. The other
/// members are as in `Sgd`.
struct Adam {
  Vector z;
  Vector g;
  Vector m;
  Vector v;
  const TensorOptions* tensor_options = nullptr;
  const AdamCorrection* corrections = nullptr;
  float lr = 0;
  bool decoupled = false;
  Vector target = z;
  float gradient_weight = 1;
  const float* gradient_factor = nullptr;
};

/// z += in.share (in - in.y z) - out.share (out - out.y z), for the public copies `in` and `out`.
/// Both differences are exactly 0 at consensus, so rounding cannot move z from there.
struct Flow {
  Vector z;
  Vector in;
  Vector out;
  FlowWeights weights;
};

/// message = C(sum). No later stage of the pass may change the operands, or read the message.
struct Encode {
  Message* message;
  Sum sum;
};

/// target += scale * the decoded message. A sparse message may be added ahead of the earlier stages
/// that do not name its target, so none of those may reach the target through another vector.
struct DecodeAdd {
  Vector target;
  float scale;
  const Message* message;
};

/// If an element of the sum is out of range, and `*found_in` is negative: *found_in = step.
struct CheckRange {
  Sum sum;
  /// The smallest magnitude that is out of range.
  float limit = 0;
  /// This must point into memory from `Backend::allocate_shared`.
  std::int64_t* found_in = nullptr;
  std::int64_t step = 0;
};

/// master = halves, at the elements where the trainer has edited them, so that they are no longer
/// the rounded master. A tensor that `halves` lacks is skipped.
struct Widen {
  Vector master;
  Vector halves;
};

/// halves = master, rounded to nearest even. A tensor that `halves` lacks is skipped.
struct Narrow {
  Vector halves;
  Vector master;
};

}  // namespace stages

using Stage = std::variant<stages::Assign, stages::Sgd, stages::Adam, stages::Flow, stages::Encode,
                           stages::DecodeAdd, stages::CheckRange, stages::Widen, stages::Narrow>;

}  // namespace gossip
