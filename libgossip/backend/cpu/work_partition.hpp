#pragma once

#include "core/layout.hpp"

#include <vector>

namespace gossip::cpu {

/// A range of consecutive tiles of one tensor. It never splits a block of a blockwise compressor.
struct Piece {
  std::size_t tensor;
  std::size_t first;
  std::size_t size;
};

/// The pieces that each thread takes, in the order of the layout.
using Partition = std::vector<std::vector<Piece>>;

/// The work on a message whose tensors need a common scale or threshold.
struct TensorPartition {
  /// The threads take these tensors whole.
  Partition whole;
  /// They work together on each of these, one tensor after the other. Each has a piece per thread.
  std::vector<std::vector<Piece>> shared{};
};

/// Returns how many of the `wanted` threads would each get enough work to be worth waking.
std::size_t useful_threads(const Layout& layout, int wanted);
/// Balances the threads' work approximately. It shares only tensors that are too large for that,
/// and only if it `may_share`.
TensorPartition partition_by_tensors(const Layout& layout, std::size_t threads, bool may_share);
/// Gives each thread about the same number of elements.
Partition partition_by_tiles(const Layout& layout, std::size_t threads);

}  // namespace gossip::cpu
