#pragma once

#include "libgossip/comm/cuda_exit.hpp"
#include "libgossip/engine/active_plan.hpp"
#include "libgossip/exchange/flag_all_reduce.hpp"

#include <map>

namespace gossip {

/// One rank's copy of the model, and everything that updates it. An Optimizer or a Mixer is a
/// handle on a Replica, and gossiper.hpp documents the calls that the two have in common.
///
/// It owns the buckets, the channels and the plan in operation. Nothing refers to that plan, so it
/// can be replaced while the buckets and channels stay.
class Replica {
 public:
  /// Collective. Constructs a replica, on the surviving workers if one fails meanwhile.
  static std::shared_ptr<Replica> make(Communicator world, const std::vector<Parameter>& parameters,
                                       const Options& options, Role role);
  Replica(Communicator world, const std::vector<Parameter>& parameters, Options options, Role role);
  ~Replica();

  StepResult step(const float* skip_flag = nullptr);
  StepResult join();
  void raise(std::uint32_t flags) { flags_->raise(flags); }
  std::uint32_t collect_flags();
  void set_step(std::int64_t steps_taken);
  void abandon() { abandoned_ = true; }
  void update_step_counts() { active_->update_step_counts(); }

  /// It is collective the first time for each number of peers.
  std::shared_ptr<const Plan> plan_for(std::optional<int> peers);
  void set_peers(int peers);

  /// Starts a call that reads or changes this worker's own parameters. If it throws, nothing has
  /// changed. `action` completes "cannot ...".
  void require_own_values(const char* action);

  /// Collective. Acts as `Communicator::retry_on_failure`, and first rebuilds the plan in operation
  /// if workers have failed. Every collective call of a replica is made inside this.
  void run_collective(const std::function<void()>& work);

  // Averages and broadcasts, which are collective, except for `swap_out_average`.

  /// Returns the average model in the back end's memory, after waiting for all transfers.
  Buffer average();
  void swap_in_average();
  void swap_out_average() noexcept;
  /// Returns the consensus distance, while the average is swapped in.
  double distance_to_average();
  void adopt_average();
  void broadcast_values(int root);
  void reset_state();
  void broadcast_optimizer_state(int root);

  // What checkpoints need.

  /// Saves or loads everything but the tensors. No transfer may be in flight.
  void persist(Archive& archive);
  /// Collective. Rebuilds around initial state for the plan `next`, and calls `load` to fill that
  /// state in. If anything throws, the old plan and its state stay in operation. `load` must start
  /// no round, since the old plan's messages may still be in the shared window.
  void reload(std::shared_ptr<const Plan> next, const std::function<void()>& load);
  /// Collective. Converts the state and tensors that have just been loaded from format 1.
  void migrate_from_format_1();

  [[nodiscard]] Communicator& world() { return world_; }
  [[nodiscard]] ManagedTransport& transport() const { return *world_.state().transport; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Plan& plan() const { return active_->plan(); }
  [[nodiscard]] ActivePlan& active_plan() const { return *active_; }
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] Tensors& tensors() { return *tensors_; }
  /// In a node group this is the rank's slice of `tensors()`.
  [[nodiscard]] Model& model() { return *model_; }
  [[nodiscard]] bool has_shared_window() const { return channels_->window != nullptr; }
  [[nodiscard]] std::int64_t steps_taken() const { return step_.number; }

  /// In a Mixer only SlowMo reads this, and any constant gives it the same result.
  double lr = 1;
  /// The last argument of `set_peers`, or 0.
  int requested_peers = 0;
  /// The checkpoints that the last load found damaged. The next save removes them.
  std::vector<std::filesystem::path> damaged_checkpoints;

 private:
  /// A trainer's step always raises this flag, so a result without it shows that all have joined.
  static constexpr FlagAllReduce::Flags still_working = FlagAllReduce::Flags{1} << 32;

  /// Collective. Opens the channels, and cuts this rank's tensors into buckets.
  void connect(const Plan& first_plan, const BackendRequest& request);
  /// Returns true if nothing on this rank keeps the workers from reading messages in place.
  [[nodiscard]] bool may_share_memory() const;
  /// Collective. Builds a plan in operation around the current state.
  void activate(std::shared_ptr<const Plan> next);
  /// Runs `work`, which dismantles the plan in operation. If it throws, later calls report `error`.
  void replace_plan(const char* error, const std::function<void()>& work);
  /// Returns the steps that may pass before a flag is read, so that waiting for flags does not
  /// synchronise the workers more often than their algorithm does.
  static int flag_slack(const Plan& plan);
  /// Takes a step. Returns true if all workers have turned out to be idle.
  bool advance(bool idle, const float* skip_flag = nullptr);
  StepResult report(double waited_before);
  [[nodiscard]] std::uint64_t bits_sent() const;
  [[nodiscard]] double seconds_waited() const;
  /// Collective. Waits for all transfers.
  void wait_all();
  /// Waits for the transfers that must not outlive this object or CUDA. It does so only once.
  void shut_down() noexcept;
  /// Starts a call that uses the device. If it throws an InputError, nothing has changed.
  void begin_call(const char* action);
  /// Acts as `require_own_values`, but leaves edits of 16-bit weights to the step's fused pass.
  void begin_step(const char* action);

  // continuing.cpp defines these, which serve `on_failure = "continue"`.

  [[nodiscard]] Recovery& recovery() const { return *world_.state().recovery; }
  /// Returns true if the plan in operation was made before the latest failure.
  [[nodiscard]] bool is_outdated() const { return generation_ != transport().generation; }
  /// Another optimizer may have continued after a failure that this one was told to stop at.
  void refuse_outdated_plan() const;
  void enable_recovery();
  /// Takes the step's two halves, whatever fails, and returns the flags that end in it.
  std::optional<FlagAllReduce::Flags> step_despite_failures(const float* skip_flag);
  /// Collective. Replaces the plan in operation with one for the surviving workers.
  void rebuild();
  /// Collective. Collects the flags of a reduction that a failure has interrupted.
  void collect_interrupted_flags();
  /// Collective. Gives the workers that need it the shared model of one that has the latest step.
  void restore_shared_model(int leader, bool needs_it);
  /// Returns the optimizer's state that is the same on all workers that share one model.
  [[nodiscard]] std::vector<Buffer> shared_state() const;
  std::uint32_t checksum_of_shared_model();
  void report_failures(StepResult& result);

  Buffer copy_of_values();
  /// Exchanges the tensors' values with those of a flat model, without a copy of either.
  void swap_values(const Buffer& model);
  void assign_values(std::span<const float> values);
  /// Collective. Gives every worker the local optimizer's state of `root`.
  void broadcast_local_state(int root);
  /// Collective. Broadcasts floats from the back end's memory.
  void broadcast(Communicator& ranks, const Buffer& floats, int root);
  /// Collective. Records a warning if workers that should share one model do not.
  void compare_replicas();
  /// Collective. Acts as `run_collective`, and passes `work` a copy of the tensors' `own` values.
  /// An interrupted attempt restores those values, since they may have just been loaded.
  void restart_with(const std::vector<float>& own,
                    const std::function<void(std::vector<float>)>& work);
  /// Collective. Finishes the rounds in flight, and restarts the algorithm from a common model.
  void restart_from(std::span<const float> values);

  Communicator world_;
  Options options_;
  Role role_;
  std::unique_ptr<Backend> backend_;
  std::size_t master_bytes_;
  bool large_chunks_ = false;  // See BackendRequest.
  std::optional<Tensors> tensors_;
  std::optional<NodeGroup> group_;
  std::optional<Model> model_;
  std::optional<Channels> channels_;
  std::optional<Monitor> monitor_;
  Step step_;
  std::map<std::optional<int>, std::shared_ptr<const Plan>> plans_;  // The key is the peers.
  std::unique_ptr<ActivePlan> active_;
  std::optional<FlagAllReduce> flags_;
  std::uint32_t unreported_flags_ = 0;
  std::uint64_t bits_reported_ = 0;

  std::optional<Buffer> own_values_;  // It keeps the tensors while the average is swapped in.
  std::string failure_;               // If it is not empty, it says why this object is unusable.
  bool abandoned_ = false;

  // These serve the recovery from failures.
  const int initial_workers_ = world_.size() + static_cast<int>(recovery().failed_ranks().size());
  /// The transport's generation for which the plan in operation was made, or else `dismantled`.
  int generation_ = transport().generation;
  static constexpr int dismantled = -1;
  /// The `Recovery::current_step` whose mixing half was last applied in full.
  std::int64_t last_mixed_step_ = 0;
  /// It shows whether the trainer has edited a model that the recovery is going to replace.
  std::optional<std::uint32_t> checksum_after_missed_step_;
  /// Flags wait here until the collective that has found them has completed on all workers.
  std::uint32_t collected_flags_ = 0;
  std::size_t failures_reported_ = recovery().failures_reported;
  std::vector<std::string> unreported_warnings_;

  // These serve asynchronous algorithms.
  bool may_have_requests_ = false;
  std::optional<double> last_step_time_;
  double step_seconds_ = 0;
  std::optional<CudaExitHook> exit_hook_;
};

}  // namespace gossip
