#pragma once

#include "compressors/formats/sparse.hpp"

#include <gossip/compressor.hpp>

#include <span>

// These write and read the Elias-Fano code of `formats::TopkFormat`.
namespace gossip::compressors {

void write_topk_indices(const formats::TopkFormat& format, std::span<const formats::Word> indices,
                        std::byte* message);

/// The `Indices` of an IndexCursor.
class TopkIndices {
 public:
  /// Throws an InputError unless the message has `kept` indices, of which the last is in range.
  TopkIndices(formats::Word elements, formats::Word kept, const std::byte* message,
              const MessageOrigin& origin);

  formats::Word seek(formats::Word first);
  void read(std::span<formats::Word> batch);

 private:
  formats::TopkFormat format_;
  const formats::Word* low_;
  const formats::Word* high_;
  formats::Word next_ = 0;  // The number of the next index.
  std::size_t word_ = 0;    // Its high part is in this word or a later one.
  formats::Word unread_;    // The bits of that word that belong to it and to later indices.
};

}  // namespace gossip::compressors
