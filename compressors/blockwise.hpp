#pragma once

#include "compressors/built_in.hpp"
#include "core/prefetch.hpp"

#include <fmt/format.h>

#include <bit>

// The CPU code that `rotated-sign` and the `int` family share.
namespace gossip::compressors {

/// One tensor's part of a message.
template <class Byte>
struct BlockPart {
  formats::BlockFormat format{};
  Byte* bytes = nullptr;
  Random random{};

  // These return the scales and the codes of the elements from `first` on.
  [[nodiscard]] auto* scales(std::size_t first) const {
    return formats::field<float>(bytes, first >> std::countr_zero(format.block));
  }
  [[nodiscard]] auto* codes(std::size_t first) const {
    return formats::field<formats::Word>(bytes, format.code_offset(first));
  }
  void prefetch_after(std::size_t first) const {
    prefetch_message(codes(first), format.bits);
    prefetch(scales(first), 2 * cache_line);
  }
};

/// Passes complete blocks to its subclass. It buffers only blocks that are larger than a tile.
template <class Scheme>
class BlockEncoder : public TileEncoder {
 public:
  explicit BlockEncoder(Scheme own_scheme) : scheme(own_scheme) {}

  void begin(std::size_t elements, std::span<std::byte> message,
             const MessageOrigin& origin) final {
    elements_ = elements;
    part = {scheme.format(static_cast<formats::Word>(elements)), message.data(), origin.random()};
  }

  void observe(std::size_t first, std::span<const float> tile) final {
    part.prefetch_after(first);
    if (scheme.block <= tile_size) return encode_blocks(first, tile);
    const std::size_t buffered = first % scheme.block;
    std::ranges::copy(tile, &gathered_[buffered]);
    const std::span block(gathered_.data(), buffered + tile.size());
    if (block.size() < scheme.block && first + tile.size() < elements_) return;
    encode_blocks(first - buffered, block);
  }

  std::size_t finish(TileSource& /*source*/) final {
    return part.format.words() * sizeof(formats::Word);
  }

 protected:
  const Scheme scheme;
  BlockPart<std::byte> part;

 private:
  virtual void encode_blocks(std::size_t first, std::span<const float> values) = 0;

  std::size_t elements_ = 0;
  std::vector<float> gathered_ = std::vector<float>(scheme.block > tile_size ? scheme.block : 0);
};

template <class Scheme>
class BlockDecoder : public TileDecoder {
 public:
  explicit BlockDecoder(Scheme own_scheme) : scheme(own_scheme) {}

  void begin(std::size_t elements, std::span<const std::byte> message,
             const MessageOrigin& origin) final {
    part = {scheme.format(static_cast<formats::Word>(elements)), message.data(), origin.random()};
  }

 protected:
  const Scheme scheme;
  BlockPart<const std::byte> part;
};

/// Builds a blockwise compressor. `:block=N` in the spec replaces the block size of `scheme`.
template <class Encoder, class Decoder, class Scheme>
CompressorPtr make_blockwise(Spec& spec, Scheme scheme) {
  const auto block = static_cast<formats::Word>(
      spec.take_integer("block", formats::smallest_block, formats::largest_block)
          .value_or(scheme.block));
  if (!std::has_single_bit(block)) {
    spec.fail(fmt::format("the block size must be a power of two, such as {} or {}",
                          std::bit_floor(block), std::bit_ceil(block)));
  }
  const std::string name = spec.name() + (block == scheme.block ? "" : block_suffix(block));
  scheme.block = block;
  return std::make_shared<TiledCompressor<Scheme, Encoder, Decoder>>(name, scheme);
}

}  // namespace gossip::compressors
