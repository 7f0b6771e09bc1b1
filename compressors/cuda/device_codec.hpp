#pragma once

#include "compressors/codec.hpp"
#include "compressors/formats/scheme.hpp"
#include "core/cuda/tiling.hpp"
#include "core/vector.hpp"

namespace gossip::cuda {

/// Queues the work of a built-in compressor on a whole model. Messages are in device memory, and
/// have the bytes that the CPU's would. No call waits, and none launches more for more tensors.
class DeviceCoder {
 public:
  virtual ~DeviceCoder() = default;

  virtual void encode(const Message& message, const Sum& sum) = 0;
  virtual void decode_add(Vector target, float scale, const Message& message) = 0;
};

/// A message, as a kernel sees it.
struct Parts {
  std::byte* message;
  const std::size_t* offsets;

  [[nodiscard]] GOSSIP_HOST_DEVICE std::byte* of(const Tile& tile) const {
    return message + offsets[tile.tensor];
  }
};

/// What every coder is built from.
struct CoderContext {
  const Tiling& tiling;
  std::shared_ptr<const std::size_t> part_offsets;

  [[nodiscard]] Parts parts(const Message& message) const {
    return {message.bytes.data(), part_offsets.get()};
  }
  /// The k of each tensor, on the device.
  [[nodiscard]] std::shared_ptr<const formats::Word> kept_counts(double fraction) const;
};

std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, formats::Half rounding);
std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, formats::TopkScheme scheme);
std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, formats::RandkScheme scheme);
std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, formats::PlaneScheme scheme);
std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context,
                                        formats::RotatedSignScheme scheme);
std::unique_ptr<DeviceCoder> make_coder(const CoderContext& context, formats::IntScheme scheme);

/// A compressor for a model on a GPU.
class DeviceCodec final : public Codec {
 public:
  enum class Kind {
    plain,    // a message is a flat model, so it needs no kernels of its own
    kernels,  // `coder()` does the work
    host,     // there is no device version
  };

  /// The tiling must outlive it.
  DeviceCodec(std::shared_ptr<const Compressor> compressor, const Tiling& tiling);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] DeviceCoder& coder() const { return *coder_; }

  /// For the kind `host`: the CPU's codec.
  std::unique_ptr<Codec> on_host;

 private:
  Kind kind_ = Kind::host;
  std::unique_ptr<DeviceCoder> coder_;
};

}  // namespace gossip::cuda
