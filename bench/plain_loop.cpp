#include "bench/plain_loop.hpp"

namespace gossip::bench {

void plain_sgd(float* __restrict z, const float* __restrict g, float* __restrict m,
               std::size_t size, float lr, float momentum, float weight_decay) {
  for (std::size_t i = 0; i < size; ++i) {
    m[i] = momentum * m[i] + g[i] + weight_decay * z[i];
    z[i] -= lr * m[i];
  }
}

void plain_traffic(float* __restrict z, const float* __restrict g, float* __restrict m,
                   float* __restrict a, float* __restrict b, std::size_t size, int rewritten) {
  for (std::size_t i = 0; i < size; ++i) {
    m[i] = g[i] - m[i];
    z[i] += a[i] - b[i];
    if (rewritten > 0) a[i] = -a[i];
    if (rewritten > 1) b[i] = -b[i];
  }
}

}  // namespace gossip::bench
