#include "libgossip/kernels/cuda/elementwise.hpp"

#include "core/cuda/quads.cuh"

#include <cfloat>

namespace gossip::cuda {
namespace {

__device__ void run(const stages::Assign& stage, const Tile& tile) {
  const TensorSum values(stage.sum, tile);
  float* const target = tensor_of(stage.target, tile);
  const float* const where = tensor_of(stage.where, tile);
  for_each_quad(tile, [&](const QuadPlace& place) {
    Quad quad = values.at(place);
    if (where != nullptr) {
      const Quad mask = place.load(where);
      const Quad before = place.load(target);
      for (std::uint32_t k = 0; k < quad_size; ++k) {
        if (mask.at[k] == 0) quad.at[k] = before.at[k];
      }
    }
    place.store(target, quad);
  });
}

/// As on the CPU.
__device__ float flushed(float value) { return fabsf(value) < FLT_MIN ? 0 : value; }

__device__ void run(const stages::Sgd& stage, const Tile& tile) {
  float* const target = tensor_of(stage.target, tile);
  const float* const z = tensor_of(stage.z, tile);
  const float* const g = tensor_of(stage.g, tile);
  float* const m = tensor_of(stage.m, tile);
  if (g == nullptr) return;
  const TensorRates rates = stage.tensor_rates[tile.tensor];
  const float rate = stage.rate * rates.lr_factor;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad value = place.load(z);
    const Quad gradient = place.load(g);
    Quad moved = target == z ? value : place.load(target);
    Quad velocity = m != nullptr ? place.load(m) : Quad{};
    for (std::uint32_t k = 0; k < quad_size; ++k) {
      float direction = stage.gradient_weight * gradient.at[k] + rates.weight_decay * value.at[k];
      if (m != nullptr) {
        velocity.at[k] = flushed(rates.momentum * velocity.at[k] + direction);
        direction = stage.nesterov ? direction + rates.momentum * velocity.at[k] : velocity.at[k];
      }
      moved.at[k] -= rate * direction;
    }
    place.store(target, moved);
    if (m != nullptr) place.store(m, velocity);
  });
}

__device__ void run(const stages::Adam& stage, const Tile& tile) {
  float* const target = tensor_of(stage.target, tile);
  const float* const z = tensor_of(stage.z, tile);
  const float* const g = tensor_of(stage.g, tile);
  float* const m = tensor_of(stage.m, tile);
  float* const v = tensor_of(stage.v, tile);
  if (g == nullptr) return;
  const TensorRates rates = stage.tensor_rates[tile.tensor];
  const AdamCorrection correction = stage.corrections[tile.tensor];
  const AdamDecays decays = rates.adam_decays(stage.decoupled);
  const float rate = stage.rate * rates.lr_factor;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad value = place.load(z);
    const Quad gradient = place.load(g);
    Quad moved = target == z ? value : place.load(target);
    Quad first = place.load(m);
    Quad second = place.load(v);
    for (std::uint32_t k = 0; k < quad_size; ++k) {
      const float decay = rates.weight_decay * value.at[k];
      const float weighted = stage.gradient_weight * gradient.at[k];
      const float sample = decays.decoupled ? weighted : weighted + decay;
      first.at[k] = flushed(first.at[k] + decays.first * (sample - first.at[k]));
      second.at[k] = flushed(second.at[k] + decays.second * (sample * sample - second.at[k]));
      const float direction = first.at[k] * correction.first /
                              (std::sqrt(second.at[k]) * correction.second + decays.epsilon);
      moved.at[k] -= rate * (decays.decoupled ? direction + decay : direction);
    }
    place.store(target, moved);
    place.store(m, first);
    place.store(v, second);
  });
}

__device__ void run(const stages::Flow& stage, const Tile& tile) {
  float* const z = tensor_of(stage.z, tile);
  const FlowRates rates = stage.rates;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad in = place.load(tensor_of(stage.in, tile));
    const Quad out = place.load(tensor_of(stage.out, tile));
    Quad value = place.load(z);
    for (std::uint32_t k = 0; k < quad_size; ++k) {
      value.at[k] += rates.in.share * (in.at[k] - rates.in.y * value.at[k]) -
                     rates.out.share * (out.at[k] - rates.out.y * value.at[k]);
    }
    place.store(z, value);
  });
}

__device__ void run(const stages::CheckRange& stage, const Tile& tile) {
  const TensorSum values(stage.sum, tile);
  bool exceeded = false;
  for_each_quad(tile, [&](const QuadPlace& place) {
    const Quad quad = values.at(place);
    for (const float value : quad.at) exceeded = exceeded || stage.is_exceeded_by(fabsf(value));
  });
  // Threads that race here all write the same value.
  volatile std::int64_t* const found_in = stage.found_in;
  if (exceeded && *found_in < 0) *found_in = stage.step;
}

// A thread has the same quads in every stage, so no barrier is needed between them, and a later
// stage finds in cache what an earlier one wrote.
__global__ void run_stages(const Tile* tiles,
                           const __grid_constant__ FusedStages::Program program) {
  const Tile tile = tiles[blockIdx.x];
  for (int i = 0; i < program.count; ++i) {
    const FusedStages::Step& step = program.steps[i];
    switch (step.kind) {
      case FusedStages::Step::Kind::assign:
        run(step.assign, tile);
        break;
      case FusedStages::Step::Kind::sgd:
        run(step.sgd, tile);
        break;
      case FusedStages::Step::Kind::adam:
        run(step.adam, tile);
        break;
      case FusedStages::Step::Kind::flow:
        run(step.flow, tile);
        break;
      case FusedStages::Step::Kind::check:
        run(step.check, tile);
        break;
    }
  }
}

}  // namespace

void FusedStages::add(const Step& step) {
  if (program_.count == Program::max_steps) flush();
  program_.steps[program_.count++] = step;
}

bool FusedStages::touches(Vector vector) const {
  for (const Step& step : std::span(program_.steps, program_.count)) {
    const auto& [kind, assign, sgd, adam, flow, check] = step;
    for (const Vector& used :
         {assign.target, assign.where, sgd.target, sgd.z, sgd.g, sgd.m, adam.target, adam.z, adam.g,
          adam.m, adam.v, flow.z, flow.in, flow.out}) {
      if (used == vector) return true;
    }
    for (const Sum::Term& term : (kind == Step::Kind::check ? check.sum : assign.sum).terms) {
      if (term.vector == vector) return true;
    }
  }
  return false;
}

void FusedStages::flush() {
  if (program_.count > 0) tiling_.for_each_tile(run_stages, std::exchange(program_, {}));
}

}  // namespace gossip::cuda
