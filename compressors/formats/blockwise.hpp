#pragma once

#include "compressors/formats/words.hpp"

#include <gossip/random.hpp>

#include <cfloat>
#include <cmath>

// The format and arithmetic of `rotated-sign`, `int2`, `int4` and `int8`. They encode each block of
// a tensor independently, so one pass over the tensor is enough.
namespace gossip::formats {

/// A block's size is a power of two between these. The first is the widest vector of floats, and
/// the second is what one CUDA thread block holds.
constexpr Word smallest_block = 16;
constexpr Word largest_block = 4096;

/// The message has a float per block, and then `bits` bits per element, lowest bit first.
struct BlockFormat : Blocks {
  Word bits;

  /// Returns the word that holds the code of element `first`.
  [[nodiscard]] GOSSIP_HOST_DEVICE std::size_t code_offset(std::uint64_t first) const {
    return blocks() + first * bits / word_bits;
  }
  [[nodiscard]] GOSSIP_HOST_DEVICE std::size_t words() const {
    return blocks() + words_for(std::uint64_t{elements} * bits);
  }
};

/// Describes `int2`, `int4` or `int8`. A block's float is its largest magnitude M, and the code c
/// stands for M (c - zero) / range. Dividing by M first means that no finite block can overflow.
struct IntScheme {
  static constexpr Word default_block = 64;

  Word block;
  Word bits;

  [[nodiscard]] GOSSIP_HOST_DEVICE BlockFormat format(Word elements) const {
    return {{elements, block}, bits};
  }

  // Two bits stand for ±M/4 and ±3M/4, since `choco` diverges with the levels -M, 0 and M.
  [[nodiscard]] GOSSIP_HOST_DEVICE float range() const {
    return bits == 2 ? 2 : static_cast<float>((1U << (bits - 1)) - 1);
  }
  [[nodiscard]] GOSSIP_HOST_DEVICE float zero() const { return bits == 2 ? 1.5F : range(); }
  [[nodiscard]] GOSSIP_HOST_DEVICE float largest_code() const { return 2 * zero(); }
  [[nodiscard]] GOSSIP_HOST_DEVICE static float divisor(float largest) {
    return largest == 0 ? 1 : largest;
  }

  [[nodiscard]] GOSSIP_HOST_DEVICE Word encode(float value, float largest) const {
    const float code = value / divisor(largest) * range() + (zero() + 0.5F);
    return static_cast<Word>(code < largest_code() ? code : largest_code());
  }
  [[nodiscard]] GOSSIP_HOST_DEVICE float decode(Word code, float largest) const {
    return (static_cast<float>(code) - zero()) * (1 / range()) * largest;
  }
};

/// Describes `rotated-sign`. For a block v of n elements, with random signs s and the Hadamard
/// matrix H of ±1 entries, t = H (s v / n). The codes mark the negative t, and the float is the
/// mean of |t|. They decode to s H sign(t) times that float, and H sign(t) holds exact integers.
struct RotatedSignScheme {
  Word block;

  /// The last block is padded with zeros to the next power of two.
  [[nodiscard]] GOSSIP_HOST_DEVICE BlockFormat format(Word elements) const {
    const Word tail = elements % block;
    Word padded = tail == 0 ? 0 : 1;
    while (padded < tail) padded *= 2;
    return {{elements - tail + padded, block}, 1};
  }

  /// Bit i is set if s is negative for element i of the 32 that include `position`.
  [[nodiscard]] GOSSIP_HOST_DEVICE static Word random_signs(const Random& random, Word position) {
    return static_cast<Word>(random.bits(position / word_bits));
  }

  /// A decoded value can exceed the block's largest, so it is limited to the range of a float.
  [[nodiscard]] GOSSIP_HOST_DEVICE static float saturated(float value) {
    return fabsf(value) > FLT_MAX ? copysignf(FLT_MAX, value) : value;
  }
};

}  // namespace gossip::formats
