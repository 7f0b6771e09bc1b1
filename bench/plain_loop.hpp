#pragma once

#include <cstddef>

namespace gossip::bench {

/// Compiled with `-O3 -march=native`, so it runs only on processors like the one that built it.
void plain_sgd(float* z, const float* g, float* m, std::size_t size, float rate, float momentum,
               float weight_decay);

}  // namespace gossip::bench
