#pragma once

#include "libgossip/kernels/backend.hpp"
#include "libgossip/transport/transport.hpp"

#include <gossip/communicator.hpp>

#include <span>
#include <vector>

namespace gossip {

/// Sums a flat model over workers by a ring reduce-scatter and all-gather, which sends the least
/// that an all-reduce can. Segments travel in pieces, so that adding overlaps sending.
class Ring {
 public:
  struct Settings {
    /// So many bytes of flags are OR-ed over the workers while they reduce.
    std::size_t flag_bytes = 0;
    /// Of what is sent. Sums are still taken in single precision.
    std::optional<formats::Half> rounding{};
  };

  /// A run of a flat model's elements.
  struct Segment {
    std::size_t first;
    std::size_t size;
  };

  /// The one whose sum `worker` has after a reduce-scatter.
  static Segment segment_of(int worker, int workers, std::size_t elements);

  /// The channel is one between the workers of `world`.
  Ring(Backend& backend, const Communicator& world, Channel& channel, const Settings& settings);

  /// Every worker ends with the same bits.
  void all_reduce(const Buffer& values, std::span<std::byte> flags, std::int64_t round) {
    run_hops(0, 2 * (workers_ - 1), values, flags, round);
  }
  void reduce_scatter(const Buffer& values, std::span<std::byte> flags, std::int64_t round) {
    run_hops(0, workers_ - 1, values, flags, round);
  }
  void all_gather(const Buffer& values, std::int64_t round) {
    run_hops(workers_ - 1, 2 * (workers_ - 1), values, {}, round);
  }

 private:
  struct Lane {
    Buffer part;     // receives a piece that is to be added or widened
    Buffer rounded;  // a piece on its way out
    Parcel inbound;
    Transfer send;
    Transfer receive;
  };

  void run_hops(int first, int end, const Buffer& values, std::span<std::byte> flags,
                std::int64_t round);
  /// Piece `lane` of the segment that this worker sends in `hop`, and received in the one before.
  [[nodiscard]] Buffer piece(const Buffer& values, int hop, std::size_t lane) const;
  [[nodiscard]] bool is_reducing(int hop) const { return hop < workers_ - 1; }
  void start_hop(const Buffer& values, int hop, std::size_t lane);
  void finish_hop(const Buffer& values, int hop, std::size_t lane, const Purpose& purpose);
  void start_flags(std::span<const std::byte> flags);
  void finish_flags(std::span<std::byte> flags, const Purpose& purpose);

  Backend& backend_;
  Channel& channel_;
  std::optional<formats::Half> rounding_;
  int rank_;
  int workers_;
  int next_;
  int previous_;
  std::vector<Lane> lanes_;
  Buffer flags_out_;
  Lane flags_in_;
};

}  // namespace gossip
