#pragma once

#include <cstddef>

// These loops are compiled with `-O3 -march=native`.
namespace gossip::bench {

/// Takes a step of SGD with momentum, as anybody would write it.
void plain_sgd(float* z, const float* g, float* m, std::size_t size, float lr, float momentum,
               float weight_decay);

/// Reads g and the two vectors a and b, and rewrites z, m and the first `rewritten` of those two.
/// It computes next to nothing, so no step with that memory traffic can be much faster.
void plain_traffic(float* z, const float* g, float* m, float* a, float* b, std::size_t size,
                   int rewritten);

}  // namespace gossip::bench
