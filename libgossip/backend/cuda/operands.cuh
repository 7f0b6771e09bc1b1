#pragma once

#include "core/cuda/quads.cuh"
#include "libgossip/backend/cuda/program.hpp"

namespace gossip::cuda {

/// Holds one row of a tile for each of a program's operands, in shared memory. Each operand is
/// loaded once and stored once, however many steps use it. A thread accesses only its own quads, so
/// the steps need no barrier between them.
class Operands {
 public:
  /// All threads of the block must call it. `rows` has room for a row of each operand.
  __device__ Operands(const Program& program, const Tile& tile, Quad* rows)
      : program_(program), own_(rows + threadIdx.x) {
    if (const int operand = static_cast<int>(threadIdx.x); operand <= program.operands) {
      // A table of tensors may point into another operand, and then the two must share a row.
      float* const tensor = tensor_of(program.vectors[operand], tile);
      int first = 0;
      while (tensor_of(program.vectors[first], tile) != tensor) ++first;
      bindings()[operand] = {tensor, first - 1, program.vectors[operand].type_of(tile.tensor)};
    }
    __syncthreads();
  }

  __device__ void load(const QuadPlace& place) {
    // Operands may share a row, and two copies in flight must not have the same target.
    unsigned loading_rows = 0;
    for (int operand = 1; operand <= program_.operands; ++operand) {
      const auto [tensor, row, type] = bindings()[operand];
      if ((program_.inputs >> operand & 1) == 0 || row < 0) continue;
      if ((loading_rows >> row & 1) != 0) continue;
      loading_rows |= 1U << row;
      if (type == DataType::float32) {
        place.start_load(quad(row), tensor);
      } else {
        place.start_load(quad(row), as_halves(tensor));
      }
    }
    finish_loads();
    for (int row = 0; program_.has_halves && row < program_.operands; ++row) {
      const DataType type = bindings()[row + 1].type;
      if (type != DataType::float32) quad(row) = HalfQuad::loaded_into(quad(row)).widened(type);
    }
    changed_rows_ = 0;
  }

  __device__ void store(const QuadPlace& place) const {
    for (int row = 0; row < program_.operands; ++row) {
      if ((changed_rows_ >> row & 1) == 0) continue;
      const Binding& binding = bindings()[row + 1];
      if (binding.type == DataType::float32) {
        place.store(binding.tensor, quad(row));
      } else {
        place.store(as_halves(binding.tensor), HalfQuad::of(binding.type, quad(row)));
      }
    }
  }

  /// Returns false if this tensor is absent from the operand, as a frozen one's gradient is.
  [[nodiscard]] __device__ static bool has(Operand operand) { return row_of(operand) >= 0; }
  [[nodiscard]] __device__ static DataType type_of(Operand operand) {
    return bindings()[operand].type;
  }
  [[nodiscard]] __device__ Quad operator[](Operand operand) const { return quad(row_of(operand)); }

  /// Evaluates a sum, which rounds as it does on the CPU.
  [[nodiscard]] __device__ Quad operator[](const OperandSum& sum) const {
    Quad total = start_of_sum();
    bool has_terms = false;
    for (int t = 0; t < sum.count; ++t) {
      if (!has(sum.operands[t])) continue;
      total.add(sum.scales[t], (*this)[sum.operands[t]]);
      has_terms = true;
    }
    return has_terms ? total : Quad{};
  }

  __device__ void set(Operand operand, const Quad& value) {
    quad(row_of(operand)) = value;
    changed_rows_ |= 1U << row_of(operand);
  }

 private:
  struct Binding {
    float* tensor;
    int row;  // It is -1 if the tensor is absent.
    DataType type;
  };

  __device__ static Binding* bindings() {
    __shared__ Binding table[1 + Program::max_operands];  // NOLINT(*-avoid-c-arrays): device code
    return table;
  }
  __device__ static int row_of(Operand operand) { return bindings()[operand].row; }
  [[nodiscard]] __device__ Quad& quad(int row) const { return own_[row * block_threads]; }

  const Program& program_;
  Quad* own_;
  unsigned changed_rows_ = 0;
};

}  // namespace gossip::cuda
