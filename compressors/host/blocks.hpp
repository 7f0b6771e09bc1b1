#pragma once

#include <cstddef>
#include <span>

namespace gossip::compressors {

/// Calls `body(index, first, values)` on each block. The last may be short. `block` may be a
/// `std::integral_constant`, which lets the compiler unroll the body for the complete blocks.
/// The inlining is forced so that the loop is compiled for its caller's instruction set.
template <class Value>
[[gnu::always_inline]] inline void for_each_block(std::span<Value> values, auto block,
                                                  const auto& body) {
  std::size_t index = 0;
  std::size_t first = 0;
  for (; first + block <= values.size(); first += block)
    body(index++, first, values.subspan(first, block));
  if (first < values.size()) body(index, first, values.subspan(first));
}

}  // namespace gossip::compressors
