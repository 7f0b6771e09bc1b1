#include "libgossip/backend/backend.hpp"

#include <gossip/capture.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip {

void Backend::prepare_message(Message& message, Codec& codec, const MessageOrigin& origin) {
  if (message.codec != &codec) {
    message.memory = acquire(codec.capacity(), device_of_messages(codec));
    message.bytes = message.memory.slice(0, codec.capacity());
    message.window = nullptr;
  }
  message.codec = &codec;
  message.origin = origin;
}

Buffer Backend::acquire(std::size_t bytes, Device where) {
  Buffer memory;
  if (const auto found = std::ranges::find(recycled_, where, &Buffer::device);
      found != recycled_.end()) {
    memory = std::move(*found);
    recycled_.erase(found);
  }
  if (memory.data() != nullptr && memory.size() >= bytes) return memory;
  memory = {};  // One that is too small is freed, so all buffers soon have the largest size.
  return where == device() ? allocate(bytes) : Buffer::on_host(bytes);
}

void Backend::recycle(Buffer& memory) {
  if (memory.data() != nullptr) recycled_.push_back(std::exchange(memory, {}));
}

void Backend::recycle(Message& message) {
  recycle(message.memory);
  message = {};
}

std::unique_ptr<Backend> make_backend(Layout layout, const BackendRequest& request) {
  if (!request.device.is_cuda())
    return make_cpu_backend(std::move(layout), request.threads, request.allocator);
  const CudaDevices found = find_cuda_devices();
  if (request.device.index < 0 || request.device.index >= found.count) {
    throw InputError(fmt::format(
        "the parameters are on {}, but {}", to_string(request.device),
        found.count == 0 ? found.why_none : fmt::format("the last GPU is {}", found.count - 1)));
  }
  refuse_graph_capture(request.device, request.stream, "construct an optimizer");
  return make_cuda_backend(std::move(layout), request);
}

}  // namespace gossip
