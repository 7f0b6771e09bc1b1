#pragma once

#include <gossip/allocator.hpp>

namespace gossip {

/// Returns the allocator's memory, which is not zeroed, or an empty Buffer if there is no allocator
/// or it declines. Throws an InputError for memory that kernels could not use.
Buffer try_allocator(const Allocator& allocator, Device device, std::size_t size, Stream stream);

}  // namespace gossip
