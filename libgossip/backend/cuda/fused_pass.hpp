#pragma once

#include "compressors/cuda/device_codec.hpp"
#include "libgossip/backend/cuda/program.hpp"

namespace gossip::cuda {

/// Collects consecutive stages into a program, which one launch runs. It launches early if a stage
/// does not fit, or needs another compressor.
class FusedPass {
 public:
  explicit FusedPass(const Tiling& tiling) : tiling_(tiling) {}

  void add(const stages::Assign& stage);
  void add(const stages::Sgd& stage);
  void add(const stages::Adam& stage);
  void add(const stages::Flow& stage);
  void add(const stages::CheckRange& stage);
  void add(const stages::Widen& stage);
  void add(const stages::Narrow& stage);
  void add(const stages::DecodeAdd& stage, const DeviceCodec& codec);
  /// An encoding is always the last stage of a program, so this call launches the program.
  void add(const stages::Encode& stage, const DeviceCodec& codec);

  /// Returns true if a collected stage reads or writes the vector. If none does, other work on it
  /// may be queued first.
  [[nodiscard]] bool touches(Vector vector) const { return find(vector) <= program_.operands; }
  void launch();

 private:
  /// Returns the vector's operand, or the next free one.
  [[nodiscard]] Operand find(Vector vector) const;
  /// Launches the program, unless it has room for one more step on these vectors.
  void make_room(std::initializer_list<Vector> vectors, const Sum& sum = {});
  void use(const DeviceCodec& codec);

  /// Returns the operand for a vector that a step overwrites.
  Operand output(Vector vector);
  /// Returns the operand for a vector that a step reads, and perhaps changes.
  Operand input(Vector vector);
  OperandSum input(const Sum& sum);
  steps::LocalStep local_step(const auto& stage);
  void append(const Step& step) { program_.steps[program_.step_count++] = step; }

  const Tiling& tiling_;
  Program program_;
  const DeviceCodec* codec_ = nullptr;
};

}  // namespace gossip::cuda
