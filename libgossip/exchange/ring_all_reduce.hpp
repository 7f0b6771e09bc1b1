#pragma once

#include "libgossip/backend/backend.hpp"
#include "libgossip/comm/transport.hpp"

#include <array>
#include <span>
#include <vector>

namespace gossip {

/// Shows whether the workers hold the same number, once a ring has OR-ed its bytes. It holds the
/// number and its complement, so a bit in which any two differ ends up set in both.
class Fingerprint {
 public:
  static constexpr std::size_t size = 2 * sizeof(std::uint32_t);

  void set(std::uint32_t number) { words_ = {number, ~number}; }
  [[nodiscard]] std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(words_)); }
  [[nodiscard]] bool differs() const { return (words_[0] & words_[1]) != 0; }

 private:
  std::array<std::uint32_t, 2> words_{};
};

/// Sums a flat model over workers by a ring reduce-scatter and all-gather, which sends the least
/// that an all-reduce can. Segments travel in chunks, so that adding overlaps sending.
class RingAllReduce {
 public:
  struct Settings {
    /// This many bytes of flags are OR-ed over the workers during the reduction.
    std::size_t flag_bytes = 0;
    /// If set, values are sent in this format. Sums are still taken in single precision.
    std::optional<DataType> rounding{};
    /// A Fingerprint travels on this channel, so that its bits count as control traffic.
    Channel* control = nullptr;
    /// The number of values, if they are not the back end's whole model.
    std::optional<std::size_t> elements{};
    /// The ring's workers are this many ranks apart, so one channel can carry several rings.
    int stride = 1;
    /// The ring will soon be destroyed, so it leaves the back end's recycled memory to the steps.
    bool is_temporary = false;
  };

  /// A run of a flat model's elements.
  struct Segment {
    std::size_t first;
    std::size_t size;
  };

  /// Returns the segment whose sum `worker` holds after a reduce-scatter.
  static Segment segment_of(int worker, int workers, std::size_t elements);
  /// Returns the memory that a ring takes from its back end, up to a few bytes of rounding.
  static std::size_t scratch_bytes(std::size_t elements, int workers) {
    return workers == 1 ? 0 : ceil_div(elements, workers) * sizeof(float);
  }

  RingAllReduce(Backend& backend, Channel& channel, int rank, int workers,
                const Settings& settings);

  /// The result is bitwise identical on all workers.
  void all_reduce(const Buffer& values, std::span<std::byte> flags, std::int64_t round,
                  std::span<std::byte> fingerprint = {}) {
    flags_.own = flags;
    fingerprint_.own = fingerprint;
    run_hops(0, hops(workers_), values, round);
  }
  void reduce_scatter(const Buffer& values, std::span<std::byte> flags, std::int64_t round) {
    flags_.own = flags;
    run_hops(0, workers_ - 1, values, round);
  }
  /// Returns the part of `values` that holds sums after `reduce_scatter`.
  [[nodiscard]] Buffer own_segment(const Buffer& values) const;
  void all_gather(const Buffer& values, std::int64_t round) {
    run_hops(workers_ - 1, hops(workers_), values, round);
  }

  // An all-reduce without flags can also be taken hop by hop, with other work in between.

  static int hops(int workers) { return 2 * (workers - 1); }
  void start_hop(const Buffer& values, int hop);
  void finish_hop(const Buffer& values, int hop, std::int64_t round);
  /// Gives the scratch memory back to the back end, until the next `start_hop`.
  void recycle();

 private:
  struct Chunk {
    Buffer scratch;  // It receives a chunk that is to be added or widened.
    Buffer rounded;  // It holds an outgoing chunk in half precision.
    TransferBuffer inbound;
    Transfer send;
    Transfer receive;
  };

  /// A few bytes that are OR-ed over the workers while they reduce.
  struct Flags {
    Channel* channel;
    Buffer outgoing;
    Buffer incoming = Buffer::on_host(outgoing.size());
    std::span<std::byte> own{};
    Transfer send{};
    Transfer receive{};
  };

  void acquire_scratch();
  void run_hops(int first, int end, const Buffer& values, std::int64_t round);
  /// Returns a chunk of the segment that this worker sends in `hop`, and received in the hop
  /// before.
  [[nodiscard]] Buffer chunk_of(const Buffer& values, int hop, std::size_t chunk) const;
  [[nodiscard]] bool is_reducing(int hop) const { return hop < workers_ - 1; }
  void start_chunk(const Buffer& values, int hop, std::size_t chunk);
  void finish_chunk(const Buffer& values, int hop, std::size_t chunk, const Purpose& purpose);
  void start_flags(Flags& flags) const;
  static void finish_flags(Flags& flags, const Purpose& purpose);

  Backend& backend_;
  Channel& channel_;
  std::optional<DataType> rounding_;
  bool is_temporary_;
  int position_;
  int workers_;
  int next_;
  int previous_;
  std::vector<Chunk> chunks_;
  std::size_t scratch_bytes_ = 0;
  Flags flags_;
  Flags fingerprint_;
};

}  // namespace gossip
