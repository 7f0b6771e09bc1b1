#pragma once

#include "training/partition.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gossip::app {

/// Deals the samples to one rank, so that over all ranks each is used exactly once in an epoch. A
/// batch follows from the seed, the epoch and the samples consumed.
class Sampler {
 public:
  struct Request {
    std::size_t samples = 0;
    std::span<const int> labels{};
    std::string partition = "iid";
    std::size_t batch_size = 1;
    std::uint64_t seed = 1;
    int ranks = 1;
    /// A group gets the samples that one worker with its whole batch would.
    int group_size = 1;
    /// Samples are windows on a text. It is cut into a stream for each row of a step, so that a row
    /// goes on where it left off.
    bool in_order = false;
  };

  /// A stretch of an epoch that one number of workers took.
  struct Leg {
    std::size_t workers = 1;
    std::size_t samples = 0;
  };

  /// Throws an InputError if the partition needs labels and there are none.
  Sampler(const Request& request, int rank);

  /// Has the samples of `epoch` that those legs have left dealt among the present workers.
  void take_over(std::int64_t epoch, std::span<const Leg> legs);

  [[nodiscard]] std::size_t samples() const { return samples_; }
  /// A group counts as one; and in a text, each stream does.
  [[nodiscard]] std::size_t workers() const { return in_order_ ? samples_per_step_ : workers_; }
  /// The same on all ranks; the last batch may be short, or empty.
  [[nodiscard]] std::int64_t steps_per_epoch() const;
  /// By all ranks together.
  [[nodiscard]] std::size_t samples_per_step() const { return samples_per_step_; }

  /// This rank's next batch when all together have consumed that many samples of the epoch.
  void batch(std::int64_t epoch, std::size_t consumed, std::vector<std::size_t>& indices) const;

 private:
  using Order = std::vector<std::size_t>;

  /// Each worker's shard of some samples.
  [[nodiscard]] std::vector<Order> deal(const Order& pool, std::size_t workers) const;
  [[nodiscard]] Order all_samples() const;
  [[nodiscard]] Order left_after(const Leg& leg, const Order& pool, std::int64_t epoch) const;
  [[nodiscard]] Random shuffle_of(std::int64_t epoch) const;

  std::size_t samples_;
  std::span<const int> labels_;
  Partition partition_;  // empty under "iid"
  std::size_t ranks_;
  std::size_t workers_;
  std::size_t seat_;  // among the ranks, in the order of dealing
  std::size_t samples_per_step_;
  std::uint64_t seed_;
  bool in_order_;
  Order shard_;  // of its worker; in a text, of all

  // Of the epoch that was taken over.
  std::int64_t taken_epoch_ = -1;
  std::size_t taken_at_ = 0;
  Order taken_shard_;
};

}  // namespace gossip::app
