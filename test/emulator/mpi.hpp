#pragma once

// What the emulated MPI and the emulated runtime know of each other.
namespace emulator {

enum class Memory { pageable, pinned, device };

Memory kind_of(const void* memory);

/// Aborts unless the calling thread may let MPI move such memory now.
void require_usable_by_mpi(Memory memory);

}  // namespace emulator
