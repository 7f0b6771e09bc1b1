#pragma once

#include "libgossip/backend/cuda/operands.cuh"

#include <cfloat>

// The arithmetic of each step on one quad. It performs the CPU's operations in the same order.
namespace gossip::cuda::steps {

__device__ inline void run(const Assign& step, Operands& operands) {
  Quad quad = operands[step.sum];
  if (step.factor != nullptr) {
    for (float& value : quad.at) value *= *step.factor;
  }
  if (Operands::has(step.where)) {
    const Quad mask = operands[step.where];
    const Quad before = operands[step.target];
    for (Word k = 0; k < quad_size; ++k) {
      if (mask.at[k] == 0) quad.at[k] = before.at[k];
    }
  }
  operands.set(step.target, quad);
}

/// The CPU flushes subnormal state to zero because it is slow there, and the two must agree.
__device__ inline float flushed(float value) { return fabsf(value) < FLT_MIN ? 0 : value; }

/// target -= the tensor's learning rate * direction.
__device__ inline void local_step(const LocalStep& local, const TensorOptions& settings,
                                  const Quad& direction, Operands& operands) {
  const float lr = local.lr * settings.lr_factor;
  Quad moved = operands[local.target];
  for (Word k = 0; k < quad_size; ++k) moved.at[k] -= lr * direction.at[k];
  operands.set(local.target, moved);
}

__device__ inline void run(const Sgd& step, Operands& operands, const Tile& tile) {
  const LocalStep& local = step.local;
  if (!Operands::has(local.g)) return;
  const TensorOptions settings = local.tensor_options[tile.tensor];
  const Quad z = operands[local.z];
  const float factor = factor_at(local.gradient_factor);
  Quad direction = operands[local.g];
  for (Word k = 0; k < quad_size; ++k) {
    direction.at[k] =
        local.gradient_weight * (factor * direction.at[k]) + settings.weight_decay * z.at[k];
  }
  if (Operands::has(local.m)) {
    Quad m = operands[local.m];
    for (Word k = 0; k < quad_size; ++k) {
      m.at[k] = flushed(settings.momentum * m.at[k] + direction.at[k]);
      direction.at[k] = step.nesterov ? direction.at[k] + settings.momentum * m.at[k] : m.at[k];
    }
    operands.set(local.m, m);
  }
  local_step(local, settings, direction, operands);
}

__device__ inline void run(const Adam& step, Operands& operands, const Tile& tile) {
  const LocalStep& local = step.local;
  if (!Operands::has(local.g)) return;
  const TensorOptions settings = local.tensor_options[tile.tensor];
  const AdamDecays decays = settings.adam_decays(step.decoupled);
  const float factor = factor_at(local.gradient_factor);
  Quad decay = operands[local.z];
  const Quad g = operands[local.g];
  Quad m = operands[local.m];
  Quad v = operands[step.v];
  for (Word k = 0; k < quad_size; ++k) {
    decay.at[k] *= settings.weight_decay;
    const float weighted = local.gradient_weight * (factor * g.at[k]);
    const float sample = decays.decoupled ? weighted : weighted + decay.at[k];
    m.at[k] = flushed(m.at[k] + decays.first * (sample - m.at[k]));
    v.at[k] = flushed(v.at[k] + decays.second * (sample * sample - v.at[k]));
  }
  operands.set(local.m, m);
  operands.set(step.v, v);

  const AdamCorrection correction = step.corrections[tile.tensor];
  Quad direction{};
  for (Word k = 0; k < quad_size; ++k) {
    direction.at[k] =
        m.at[k] * correction.first / (std::sqrt(v.at[k]) * correction.second + decays.epsilon);
    if (decays.decoupled) direction.at[k] += decay.at[k];
  }
  local_step(local, settings, direction, operands);
}

__device__ inline void run(const Flow& step, Operands& operands) {
  const FlowWeights weights = step.weights;
  const Quad in = operands[step.in];
  const Quad out = operands[step.out];
  Quad z = operands[step.z];
  for (Word k = 0; k < quad_size; ++k) {
    z.at[k] += weights.in.share * (in.at[k] - weights.in.y * z.at[k]) -
               weights.out.share * (out.at[k] - weights.out.y * z.at[k]);
  }
  operands.set(step.z, z);
}

__device__ inline void run(const CheckRange& step, const Operands& operands,
                           const QuadPlace& place) {
  const Quad quad = place.trimmed(operands[step.sum]);
  bool exceeded = false;
  for (const float value : quad.at)
    exceeded = exceeded || is_out_of_range(fabsf(value), step.limit);
  // Threads that race here all write the same value.
  volatile std::int64_t* const found_in = step.found_in;
  if (exceeded && *found_in < 0) *found_in = step.step;
}

__device__ inline void run(const Widen& step, Operands& operands) {
  if (!Operands::has(step.halves)) return;
  const DataType type = Operands::type_of(step.halves);
  const Quad halves = operands[step.halves];
  Quad master = operands[step.master];
  bool is_edited = false;
  for (Word k = 0; k < quad_size; ++k) {
    const float rounded = widen(type, narrow(type, master.at[k]));
    if (formats::bits_of(rounded) == formats::bits_of(halves.at[k])) continue;
    master.at[k] = halves.at[k];
    is_edited = true;
  }
  if (is_edited) operands.set(step.master, master);
}

/// The values are rounded when they are stored.
__device__ inline void run(const Narrow& step, Operands& operands) {
  if (Operands::has(step.halves)) operands.set(step.halves, operands[step.master]);
}

template <class Coder>
__device__ void run(const DecodeAdd& step, Operands& operands, const Coder& coder,
                    const QuadPlace& place) {
  if constexpr (requires { coder.decode(step.message, place); }) {
    const Quad decoded = coder.decode(step.message, place);
    Quad target = operands[step.target];
    target.add(step.scale, decoded);
    operands.set(step.target, target);
  }
}

}  // namespace gossip::cuda::steps
