#pragma once

#include "compressors/formats/scheme.hpp"
#include "core/cuda/tiling.hpp"

#include <gossip/experimental/vector.hpp>

#include <cstdint>
#include <span>

// The back end's operations that are not part of a fused pass. Each is queued on a stream.
namespace gossip::cuda {

void accumulate(std::span<float> total, const float* part, Stream stream);
void round_to_halves(DataType format, std::uint16_t* halves, std::span<const float> values,
                     Stream stream);
void widen_halves(DataType format, std::span<float> values, const std::uint16_t* halves, bool add,
                  Stream stream);

/// Queues `squares[0]` = the sum of squares, in double precision. `squares` needs one value per
/// tile.
void sum_squares(const Tiling& tiling, const Sum& sum, double* squares);

/// Queues `*factor` = the `clip_factor` of `squares[0]`.
void store_clip_factor(float* factor, const double* squares, double max_norm, Stream stream);

/// Queues the work of `GradientMask::apply`, and a copy of the flag to pinned host memory.
void mask_gradients(std::span<float*> masked, float* const* table, const float* flag,
                    float* flag_on_host, Stream stream);

}  // namespace gossip::cuda
