#pragma once

#include <mutex>

extern "C" void openblas_set_num_threads(int threads);

namespace gossip::app {

/// Limits OpenBLAS, which otherwise takes all cores for each worker. Only the first call counts,
/// because other workers may already be computing.
inline void set_blas_threads(int threads) {
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, threads);
}

}  // namespace gossip::app
