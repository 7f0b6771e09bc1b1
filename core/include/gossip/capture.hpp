#pragma once

#include <gossip/device.hpp>

namespace gossip {

/// Throws an InputError that names `action` if the stream is capturing a CUDA graph. A replay would
/// repeat the kernels without the transfers between them. On the CPU it does nothing.
void refuse_graph_capture(Device device, Stream stream, const char* action);

}  // namespace gossip
