#include "compressors/host/topk_indices.hpp"

#include <gossip/error.hpp>

#include <algorithm>
#include <bit>

namespace gossip::compressors {

using formats::field;
using formats::TopkFormat;
using formats::Word;
using formats::word_bits;

void write_topk_indices(const TopkFormat& format, std::span<const Word> indices,
                        std::byte* message) {
  const Word low_bits = format.low_bits;
  const Word low_mask = format.low_mask();
  Word* low = field<Word>(message, format.low_offset());
  std::uint64_t pending = 0;
  Word pending_bits = 0;
  for (const Word index : indices) {
    pending |= std::uint64_t{index & low_mask} << pending_bits;
    pending_bits += low_bits;
    if (pending_bits >= word_bits) {
      *low++ = static_cast<Word>(pending);
      pending >>= word_bits;
      pending_bits -= word_bits;
    }
  }
  if (pending_bits > 0) *low = static_cast<Word>(pending);

  Word* const high = field<Word>(message, format.high_offset());
  std::fill_n(high, format.high_words(), 0);
  for (std::size_t j = 0; j < indices.size(); ++j) {
    const std::size_t bit = (indices[j] >> low_bits) + j;
    high[bit / word_bits] |= Word{1} << (bit % word_bits);
  }
}

TopkIndices::TopkIndices(Word elements, Word kept, const std::byte* message,
                         const MessageOrigin& /*origin*/)
    : format_(elements, kept),
      low_(field<Word>(message, format_.low_offset())),
      high_(field<Word>(message, format_.high_offset())),
      unread_(high_[0]) {
  std::size_t count = 0;
  std::size_t end = 0;  // This is the position after the last set bit.
  for (std::size_t word = 0; word < format_.high_words(); ++word) {
    count += std::popcount(high_[word]);
    if (high_[word] != 0) end = word * word_bits + std::bit_width(high_[word]);
  }
  if (count != kept ||
      ((end - kept) << format_.low_bits | format_.low_part(low_, kept - 1)) >= elements) {
    throw InputError("these bytes are not a 'topk' message for a tensor of this size");
  }
}

Word TopkIndices::seek(Word first) {
  // The number of zeros before an index's bit is its high part, so whole words can be skipped.
  while (word_ + 1 < format_.high_words()) {
    const auto next = next_ + static_cast<Word>(std::popcount(unread_));
    if ((word_ + 1) * word_bits - next >= first >> format_.low_bits) break;
    next_ = next;
    unread_ = high_[++word_];
  }
  while (next_ < format_.kept) {
    TopkIndices ahead = *this;
    Word index = 0;
    ahead.read({&index, 1});
    if (index >= first) break;
    *this = ahead;
  }
  return next_;
}

void TopkIndices::read(std::span<Word> batch) {
  TopkIndices at = *this;  // The batch cannot alias a local copy.
  for (Word& index : batch) {
    while (at.unread_ == 0) at.unread_ = at.high_[++at.word_];
    const auto high =
        static_cast<Word>(at.word_ * word_bits + std::countr_zero(at.unread_) - at.next_);
    index = high << at.format_.low_bits | at.format_.low_part(at.low_, at.next_++);
    at.unread_ &= at.unread_ - 1;
  }
  *this = at;
}

}  // namespace gossip::compressors
