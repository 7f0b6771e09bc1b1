#pragma once

#include <cstdint>

namespace gossip::test {

/// How often this thread has called operator new.
std::uint64_t allocations();

}  // namespace gossip::test
