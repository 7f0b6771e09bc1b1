#pragma once

#include <cstddef>
#include <span>
#include <string>

// Vectorised host loops. Each picks the machine's best instruction set at run time, and its result
// is bitwise identical on all of them.
namespace gossip::simd {

struct Scaled {
  float scale;
  const float* values;
};

/// Computes target = Σ scale * values over at most four terms, from left to right. A term may alias
/// the target.
void combine(std::span<const Scaled> terms, std::span<float> target);

/// Computes target += scale * values.
void add_scaled(float scale, const float* values, std::span<float> target);

/// Copies values that will not be read soon. It uses non-temporal stores where it can, which avoid
/// reading the target into the cache. Call `end_streaming` before another thread reads the target.
void stream_copy(std::span<const float> values, float* target);
void end_streaming();

/// Copies `values` to `target` at the elements where `where` is not 0.
void copy_where(const float* where, const float* values, std::span<float> target);

enum class Norm { magnitudes, squares };

/// Returns Σ |v| or Σ v² in double precision. The order is fixed: each of 16 partial sums takes
/// every 16th value, and the partial sums are then added pairwise.
double sum_of(Norm norm, std::span<const float> values);

/// Returns the name of the instruction set in use.
std::string instruction_set();
/// Makes all kernels use that instruction set, for benchmarks. Throws an InputError if the machine
/// lacks it.
void use_instruction_set(const std::string& name);

}  // namespace gossip::simd
