#pragma once

#include "training/partition.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gossip::app {

/// Selects one rank's batches, so that over all ranks each sample is used exactly once per epoch. A
/// batch depends only on the seed, the epoch and the number of samples consumed.
class Sampler {
 public:
  struct Request {
    std::size_t samples = 0;
    std::span<const int> labels{};
    std::string partition = "iid";
    std::size_t batch_size = 1;
    std::uint64_t seed = 1;
    int ranks = 1;
    /// A group of ranks gets the samples that one worker with their combined batch would get.
    int group_size = 1;
    /// If true, samples are consecutive windows of a text. The text is cut into one stream per row
    /// of the global batch, so that each row continues where it stopped in the previous step.
    bool in_order = false;
  };

  /// A part of an epoch that ran with a constant number of workers.
  struct Segment {
    std::size_t workers = 1;
    std::size_t samples = 0;
  };

  /// Throws an InputError if the partition needs labels and there are none.
  Sampler(const Request& request, int rank);

  /// Redistributes the samples of `epoch` that `segments` have not used among the current workers.
  void reshard(std::int64_t epoch, std::span<const Segment> segments);

  [[nodiscard]] std::size_t samples() const { return samples_; }
  /// Returns the number of shards: one per group of ranks, or for text one per stream.
  [[nodiscard]] std::size_t workers() const { return in_order_ ? samples_per_step_ : workers_; }
  /// The result is the same on all ranks. A rank's last batch may be short or empty.
  [[nodiscard]] std::int64_t steps_per_epoch() const;
  /// Returns the global batch size.
  [[nodiscard]] std::size_t samples_per_step() const { return samples_per_step_; }

  /// Fills `indices` with this rank's next batch, given that all ranks together have used
  /// `consumed` samples of the epoch.
  void batch(std::int64_t epoch, std::size_t consumed, std::vector<std::size_t>& indices) const;

 private:
  using Order = std::vector<std::size_t>;

  /// Splits `pool` into one shard per worker.
  [[nodiscard]] std::vector<Order> split_into_shards(const Order& pool, std::size_t workers) const;
  [[nodiscard]] Order all_samples() const;
  [[nodiscard]] Order unused_after(const Segment& segment, const Order& pool,
                                   std::int64_t epoch) const;
  [[nodiscard]] Random shuffle_of(std::int64_t epoch) const;

  std::size_t samples_;
  std::span<const int> labels_;
  Partition partition_;  // It is empty under "iid".
  std::size_t ranks_;
  std::size_t workers_;
  std::size_t offset_;  // This rank takes every `ranks_`-th position from here.
  std::size_t samples_per_step_;
  std::uint64_t seed_;
  bool in_order_;
  Order shard_;  // It holds this worker's samples, or for text all samples.

  // These describe the epoch that was resharded, on a resume or after a failure.
  std::int64_t resharded_epoch_ = -1;
  std::size_t resharded_from_ = 0;
  Order resharded_shard_;
};

}  // namespace gossip::app
