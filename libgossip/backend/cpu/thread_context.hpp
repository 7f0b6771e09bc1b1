#pragma once

#include "compressors/range_encoder.hpp"
#include "libgossip/backend/cpu/cpu_stages.hpp"
#include "libgossip/backend/cpu/work_partition.hpp"

#include <gossip/experimental/pass.hpp>

namespace gossip::cpu {

/// One thread's stage runners and scratch memory.
///
/// It fuses a pass by running all its stages on one tile before moving to the next. Each operand
/// then comes from memory once, and the stages after the first find it in the nearest cache.
class ThreadContext {
 public:
  /// Creates the runners for a pass, and returns the finest granularity at which threads can share
  /// it.
  Granularity prepare(const Pass& pass, std::size_t thread);

  /// Runs the pass on pieces that need nothing from the other threads.
  void run(const Layout& layout, std::span<const Piece> pieces);

  // A shared tensor takes these two calls. All threads must finish the first before the second.
  void run_stages(const Layout& layout, const Piece& piece);
  /// `sharers` are all the threads, or none if this one needs nothing from the others.
  void finish(const Layout& layout, const Piece& piece, std::span<const ThreadContext> sharers);

  void sum_squares(const Layout& layout, std::span<const Piece> pieces, const Sum& sum);
  /// Returns the result of `sum_squares`, with one value per tile.
  [[nodiscard]] const std::vector<double>& squares() const { return squares_; }

 private:
  Scratch scratch_{};
  std::vector<Runner> runners_;
  std::vector<compressors::RangeEncoder*> encoders_;
  std::vector<double> squares_;
};

}  // namespace gossip::cpu
