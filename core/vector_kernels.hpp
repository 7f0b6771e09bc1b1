#pragma once

#include <cstddef>
#include <span>
#include <string>

// Vectorised host loops. Each picks the machine's best instruction set at run time, and gives the
// same bits on all of them.
namespace gossip::simd {

struct Scaled {
  float scale;
  const float* values;
};

/// target = Σ scale * values, of at most four terms, from left to right. A term may be the target.
void combine(std::span<const Scaled> terms, std::span<float> target);

/// target += scale * values.
void add_scaled(float scale, const float* values, std::span<float> target);

/// A copy that nobody will read soon. Where it can, it bypasses the cache, which spares reading the
/// target first. Call `end_streaming` before another thread may look.
void stream_copy(std::span<const float> values, float* target);
void end_streaming();

/// target = values, at the elements where `where` is not 0.
void copy_where(const float* where, const float* values, std::span<float> target);

enum class Norm { magnitudes, squares };

/// Σ |v| or Σ v², in double precision: lane i of 16 sums every 16th value, then halves are folded.
double sum_of(Norm norm, std::span<const float> values);

/// The name of the instruction set in use.
std::string instruction_set();

}  // namespace gossip::simd
