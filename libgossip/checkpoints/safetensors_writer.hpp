#pragma once

#include <gossip/safetensors.hpp>

#include <functional>

namespace gossip {

/// Tensors go between a device and a file in pieces of this size, so that neither needs a copy.
constexpr std::size_t staging_bytes = std::size_t{4} << 20;

struct StoredTensor {
  std::string name;
  const char* dtype;
  std::vector<std::int64_t> shape;
  const void* data;
  std::size_t bytes;
  Device device{};
};

/// A parameter's value.
StoredTensor stored(const Parameter& parameter);

/// Hands `write` the file, piece by piece.
void write_safetensors(std::vector<StoredTensor> tensors,
                       const std::map<std::string, std::string>& metadata, Stream stream,
                       const std::function<void(std::string_view)>& write);

}  // namespace gossip
