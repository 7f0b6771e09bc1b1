#pragma once

#include <gossip/buffer.hpp>
#include <gossip/compressor.hpp>

#include <cstddef>

namespace gossip {

class Codec;
class SharedWindow;

/// The compressed tensors of one bucket. An `Encoder` or an `Exchange` fills it.
struct Message {
  Codec* codec = nullptr;
  Buffer bytes;          // It has room for the largest message, on the back end's device.
  std::size_t size = 0;  // This many of the bytes are in use.
  MessageOrigin origin;  // It is that of the first tensor.
  Buffer memory{};       // `bytes` is the start of this, which is larger if it was recycled.
  SharedWindow* window = nullptr;  // If it is set, `bytes` lies there, and peers read it in place.
};

}  // namespace gossip
