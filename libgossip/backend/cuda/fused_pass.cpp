#include "libgossip/backend/cuda/fused_pass.hpp"

#include <algorithm>

namespace gossip::cuda {

Operand FusedPass::find(Vector vector) const {
  const std::span known(program_.vectors, 1 + program_.operands);
  return static_cast<Operand>(std::ranges::find(known, vector) - known.begin());
}

Operand FusedPass::output(Vector vector) {
  if (!touches(vector)) program_.vectors[++program_.operands] = vector;
  if (vector.types != nullptr) program_.has_halves = true;
  return find(vector);
}

Operand FusedPass::input(Vector vector) {
  if (!touches(vector)) program_.inputs |= 1U << output(vector);
  return find(vector);
}

OperandSum FusedPass::input(const Sum& sum) {
  OperandSum operands{{}, {}, sum.count};
  for (int t = 0; t < sum.count; ++t) {
    operands.scales[t] = sum.terms[t].scale;
    operands.operands[t] = input(sum.terms[t].vector);
  }
  return operands;
}

steps::LocalStep FusedPass::local_step(const auto& stage) {
  return {
      input(stage.target),   input(stage.z),        input(stage.g),      input(stage.m), stage.lr,
      stage.gradient_weight, stage.gradient_factor, stage.tensor_options};
}

void FusedPass::make_room(std::initializer_list<Vector> vectors, const Sum& sum) {
  // A new vector that a stage names twice counts twice, which at worst launches a little early.
  const auto is_new = [&](Vector vector) { return !touches(vector); };
  const auto added = std::ranges::count_if(vectors, is_new) +
                     std::ranges::count_if(sum.terms, is_new, &Sum::Term::vector);
  if (program_.step_count == Program::max_steps ||
      program_.operands + added > Program::max_operands) {
    launch();
  }
}

void FusedPass::use(const DeviceCodec& codec) {
  if (codec_ != nullptr && codec_ != &codec) launch();
  codec_ = &codec;
}

void FusedPass::add(const stages::Assign& stage) {
  make_room({stage.target, stage.where}, stage.sum);
  const OperandSum sum = input(stage.sum);
  const Operand where = input(stage.where);
  const Operand target = stage.where == Vector() ? output(stage.target) : input(stage.target);
  append(steps::Assign{sum, target, where, stage.factor});
}

void FusedPass::add(const stages::Sgd& stage) {
  make_room({stage.target, stage.z, stage.g, stage.m});
  append(steps::Sgd{local_step(stage), stage.nesterov});
}

void FusedPass::add(const stages::Adam& stage) {
  make_room({stage.target, stage.z, stage.g, stage.m, stage.v});
  append(steps::Adam{local_step(stage), input(stage.v), stage.decoupled, stage.corrections});
}

void FusedPass::add(const stages::Flow& stage) {
  make_room({stage.z, stage.in, stage.out});
  append(steps::Flow{input(stage.z), input(stage.in), input(stage.out), stage.weights});
}

void FusedPass::add(const stages::CheckRange& stage) {
  make_room({}, stage.sum);
  append(steps::CheckRange{input(stage.sum), stage.limit, stage.found_in, stage.step});
}

void FusedPass::add(const stages::Widen& stage) {
  make_room({stage.master, stage.halves});
  append(steps::Widen{input(stage.master), input(stage.halves)});
}

void FusedPass::add(const stages::Narrow& stage) {
  make_room({stage.halves, stage.master});
  append(steps::Narrow{output(stage.halves), input(stage.master)});
}

void FusedPass::add(const stages::DecodeAdd& stage, const DeviceCodec& codec) {
  make_room({stage.target});
  use(codec);
  append(steps::DecodeAdd{input(stage.target), stage.scale, codec.view(*stage.message)});
}

void FusedPass::add(const stages::Encode& stage, const DeviceCodec& codec) {
  make_room({}, stage.sum);
  use(codec);
  program_.encoded = input(stage.sum);
  program_.message = codec.view(*stage.message);
  launch();
}

void FusedPass::launch() {
  if (program_.step_count == 0 && !program_.encodes()) return;
  const DeviceCodec* const codec = std::exchange(codec_, nullptr);
  launch_program(tiling_, std::exchange(program_, {}),
                 codec != nullptr ? codec->kernels().in_pass() : NoCodec{});
}

}  // namespace gossip::cuda
