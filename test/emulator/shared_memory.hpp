#pragma once

#include <cstddef>

namespace emulator {

/// Fills dynamic shared memory with NaN, before a block that has `bytes` of it.
void reset_shared_memory(std::size_t bytes);
/// Ends the program if that block has written outside its share.
void check_shared_bounds(std::size_t bytes);

}  // namespace emulator
