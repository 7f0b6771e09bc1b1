#pragma once

#include "libgossip/comm/transport.hpp"

#include <array>
#include <functional>

namespace gossip {

/// Brings the survivors of a failure back to one point in their program. There is one per worker
/// and transport, and it does nothing until it is enabled.
///
/// A worker's program is a sequence of steps and collectives, which is the same on all workers. A
/// collective ends with a vote, so it completes on all workers or on none, and is then repeated.
/// A step has no vote, so a failure finds the workers in different steps. They shrink the transport
/// at once, and learn the furthest step that any has completed. The transport then stays suspended
/// while those who are behind catch up with local steps.
///
/// So no completed step is rolled back, and all survivors resume in the same call: the next step
/// or collective after that furthest step. Only there do their communicators get the new ranks.
class Recovery {
 public:
  using Flags = std::uint64_t;

  explicit Recovery(std::shared_ptr<ManagedTransport> transport)
      : transport_(std::move(transport)) {}

  /// Acts as `ManagedTransport::tolerate_failures`.
  std::string enable();
  [[nodiscard]] bool is_enabled() const { return is_enabled_; }
  /// Returns true if a collective that starts now is repeated by itself after a failure, and not as
  /// a part of a step or of another collective.
  [[nodiscard]] bool retries_here() const { return is_enabled_ && depth_ == 0; }

  /// Returns a shared copy of the group, from which failed workers are removed on resuming.
  std::shared_ptr<const Group> track(Group group);
  /// Returns true if the group has all the workers of the transport.
  [[nodiscard]] bool is_complete(const Group& group) const;
  /// Returns the transport ranks of all workers that had failed when this one last resumed.
  [[nodiscard]] const std::vector<int>& failed_ranks() const { return failed_; }
  /// Calls `listener` each time that this worker resumes, for as long as the listener exists.
  void on_resume(std::weak_ptr<std::function<void()>> listener);

  /// Collective. Runs `work` until it has completed on all surviving workers.
  void run(const std::function<void()>& work);
  /// Collective. Ends work that cannot be repeated. Returns true if it has completed on all
  /// surviving workers. A worker that gets a WorkerFailure instead must call `regroup`.
  [[nodiscard]] bool commit();
  /// Collective. Is called after a WorkerFailure outside `run`. It leaves the transport suspended.
  void regroup();

  /// Marks a step, whose collectives must not be repeated by themselves.
  class Nesting {
   public:
    explicit Nesting(Recovery& recovery) : depth_(++recovery.depth_) {}
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  /// Returns the number of the step that is being taken, or else of the next. It counts the steps
  /// of all optimizers on the transport, from 1.
  [[nodiscard]] std::int64_t current_step() const { return progress_.completed_steps + 1; }
  /// Returns true if another worker had completed the current step before the failure.
  [[nodiscard]] bool is_catching_up() const { return current_step() <= furthest_step_; }
  /// Completes the current step, which returns these flags on all workers.
  void complete_step(std::optional<Flags> flags);
  /// Completes the current step while catching up. Returns the flags that it returned on the
  /// workers that were ahead, since those may have acted on them.
  std::optional<Flags> replay_step();

  /// The length of `failed_ranks` when a step last reported them. A new optimizer reports the rest.
  std::size_t failures_reported = 0;

 private:
  /// What the worker that is furthest ahead tells the others.
  struct Progress {
    struct Result {
      std::int64_t step = 0;
      Flags flags = 0;
    };

    std::int64_t completed_steps = 0;
    std::size_t results = 0;
    // No worker is ahead by more than one result per optimizer, so the latest ones are enough.
    std::array<Result, 32> latest{};
  };

  /// Collective. Is called when a vote has failed.
  void shrink();
  /// Collective.
  void learn_furthest_step();
  void resume();
  [[nodiscard]] Group survivors_of(const Group& group) const;

  std::shared_ptr<ManagedTransport> transport_;
  bool is_enabled_ = false;
  int depth_ = 0;
  Progress progress_;
  std::int64_t furthest_step_ = 0;
  std::vector<int> excluded_;  // The shrinks have excluded these ranks.
  std::vector<int> failed_;    // This follows `excluded_` on resuming.
  std::vector<std::weak_ptr<Group>> groups_;
  std::vector<std::weak_ptr<std::function<void()>>> listeners_;
};

}  // namespace gossip
