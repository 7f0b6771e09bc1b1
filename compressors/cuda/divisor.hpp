#pragma once

#include "compressors/formats/words.hpp"

namespace gossip::cuda {

/// Divides by a number that is known before a launch. A GPU has no integer division, and
/// multiplying by ceil(2^64 / d) gives the exact quotient of every 32-bit number.
class Divisor {
 public:
  explicit Divisor(formats::Word divisor)
      : reciprocal_(divisor == 1 ? 0 : ~std::uint64_t{0} / divisor + 1) {}

  [[nodiscard]] GOSSIP_HOST_DEVICE formats::Word quotient(formats::Word number) const {
    if (reciprocal_ == 0) return number;
    const std::uint64_t carry = (reciprocal_ & 0xFFFFFFFFU) * number >> 32;
    return static_cast<formats::Word>(((reciprocal_ >> 32) * number + carry) >> 32);
  }

 private:
  std::uint64_t reciprocal_;  // It is 0 for the divisor 1, whose reciprocal needs 65 bits.
};

}  // namespace gossip::cuda
