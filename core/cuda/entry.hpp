#pragma once

#include <gossip/buffer.hpp>

// What host code asks of CUDA. A build without the toolkit gets these from absent.cpp.
namespace gossip::cuda {

Buffer allocate_zeroed(Device device, std::size_t size);
void copy_and_wait(void* to, const void* from, std::size_t size, Device device, Stream stream);

}  // namespace gossip::cuda
