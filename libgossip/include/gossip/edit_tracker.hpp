// This header is internal to the PyTorch adapters in C++ and Python. A trainer does not need it.
#pragma once

#include <gossip/gossiper.hpp>

#include <array>
#include <functional>
#include <memory>
#include <optional>

namespace gossip {

class OptionalBarrier;

/// Decides what the workers do when a trainer changes its model between two steps, for example by
/// loading weights. A worker cannot tell whether the others made the same change, so it cannot
/// simply start a collective. The tracker finds that out, without blocking a step that has no
/// change.
///
/// Before a step or a join, an adapter calls `record`, then `needs_sync`, and then `plan_repairs`
/// if that returned true. Before any other collective call it calls `record` and `plan_repairs`.
class EditTracker {
 public:
  /// What has happened on this worker since the last `record`.
  struct Changes {
    /// The number of in-place writes to the trained tensors, and the number of those tensors.
    std::uint64_t writes = 0;
    std::uint64_t tensors = 0;
    /// The local optimizer's state was loaded.
    bool state = false;
    /// Tensors were frozen, unfrozen, added or moved, so a new optimizer is needed.
    bool layout = false;
  };

  /// What all workers must do now.
  struct Repairs {
    /// The ranks to broadcast from, if any.
    std::optional<int> weights_from;
    std::optional<int> state_from;
    bool rebuild = false;
    bool reset = false;
  };

  /// The recent write counts. A checkpoint stores them so that a resumed run makes the same
  /// decisions.
  using History = std::array<std::uint64_t, 3>;

  /// Collective. `checksum` returns the checksum of the model's parameters. It is called only
  /// before the first step, where it also detects the edits that were not counted as writes.
  EditTracker(Communicator world, const Options& options, const ResolvedOptions& resolved,
              std::function<std::uint32_t()> checksum);
  EditTracker(EditTracker&&) noexcept;
  EditTracker& operator=(EditTracker&&) noexcept;
  ~EditTracker();

  void record(const Changes& changes);
  /// Returns true, on all workers or on none, if they must call `plan_repairs` now. Throws an
  /// InputError if the layout has changed here but not on all workers.
  bool needs_sync();
  /// Collective. Compares the changes of all workers, and returns what all must do about them.
  Repairs plan_repairs();

  /// These declare that the current weights, or the current optimizer state, need no repair.
  void accept_weights();
  void accept_state() { state_loaded_ = false; }

  /// Counts the step that was just taken.
  void record_step(const StepResult& result);
  /// Collective. Runs the optimizer's `join`, during which the others do not wait for this worker.
  StepResult join(const std::function<StepResult()>& join_optimizer);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  [[nodiscard]] History history() const { return {writes_, last_writes_, repeats_}; }
  /// Continues from a checkpoint.
  void resume(std::int64_t steps, const History& history);

  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  [[nodiscard]] bool needs_repair() const { return keeps_history_ || shares_model_; }
  [[nodiscard]] bool is_routine() const;
  void warn_of_unmatched_edit();
  void count_restart();

  Communicator world_;
  std::unique_ptr<OptionalBarrier> barrier_;  // It is null for asynchronous algorithms.
  std::function<std::uint32_t()> checksum_;
  bool broadcasts_;
  bool keeps_history_;
  bool shares_model_;
  bool has_outer_optimizer_;

  std::optional<std::uint32_t> start_checksum_;  // It is set until the first step.
  std::int64_t steps_ = 0;
  std::uint64_t writes_ = 0;       // since the last step
  std::uint64_t last_writes_ = 0;  // before the last step
  std::uint64_t repeats_ = 0;      // consecutive steps with the same number of writes
  bool edited_ = false;
  bool state_loaded_ = false;
  bool layout_changed_ = false;

  std::optional<std::int64_t> unreported_edit_;  // This is the step after which it was made.
  std::uint64_t unmatched_edits_ = 0;
  std::vector<std::int64_t> restarts_;
  bool warned_of_restarts_ = false;
  bool warned_of_routine_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace gossip
