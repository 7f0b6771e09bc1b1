#pragma once

#include <gossip/checkpoint.hpp>
#include <gossip/communicator.hpp>
#include <gossip/options.hpp>
#include <gossip/parameter.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace gossip {

class Replica;

/// What one step did on this worker.
struct StepResult {
  /// The bits handed to the transport since the last step returned, headers included.
  std::uint64_t bits_sent = 0;
  /// The time that this step spent waiting for peers.
  double seconds_waited = 0;
  /// The flags that any worker has raised, and that arrived in this step. See `Gossiper::raise`.
  std::uint32_t flags = 0;
  /// The number of steps taken so far, including this one.
  std::int64_t step = 0;
  /// True if this worker's gradient, or a Mixer's tensors, held a NaN or an infinity. The host does
  /// not wait for a GPU, so there a later step may report it, unless `skip_non_finite` is set.
  bool non_finite = false;
  /// Sentences for the trainer's log, each with its rank and step. A lasting problem is reported
  /// once.
  std::vector<std::string> warnings{};
  /// The initial ranks of the workers that have failed since the last step. All survivors get them
  /// in the same step, and should then reshard their data. See `Options::on_failure`.
  std::vector<int> failed_ranks{};
  /// This worker's rank and the number of workers, after this step.
  int rank = 0;
  int workers = 1;

  /// `auto [bits, seconds, flags] = step()` binds the first three, however many members there are.
  template <std::size_t Index, class Self>
  friend auto&& get(Self&& self)
    requires std::is_same_v<std::remove_cvref_t<Self>, StepResult>
  {
    auto& member = std::get<Index>(std::tie(self.bits_sent, self.seconds_waited, self.flags));
    if constexpr (std::is_lvalue_reference_v<Self>) {
      return member;
    } else {
      return std::move(member);
    }
  }
};

/// While this object exists, the tensors hold the average model. Its destructor restores their own
/// values, and is not collective.
class [[nodiscard]] AveragedScope {
 public:
  AveragedScope(const AveragedScope&) = delete;
  AveragedScope& operator=(const AveragedScope&) = delete;
  ~AveragedScope();

  /// Collective. Returns `Gossiper::consensus_distance`, without sending the model a second time.
  [[nodiscard]] double consensus_distance() const;

 private:
  friend class Gossiper;
  AveragedScope(std::shared_ptr<Replica> replica, std::shared_ptr<void> held);

  std::shared_ptr<void> held_;
  std::shared_ptr<Replica> replica_;
};

/// The calls that Optimizer and Mixer have in common.
///
/// Between calls the tensors hold this worker's de-biased parameters. The library does not touch
/// them then, and the trainer may edit them. An edit counts in full under `sgp`, `dpsgd`, `choco`
/// and `allreduce`. Under other algorithms, with SlowMo or with an outer optimizer, call
/// `reset_state` afterwards. On a GPU, all of this holds in the order of `Options::stream`.
///
/// All workers must make the collective calls, in the same order. Any call that communicates throws
/// a PeerError if a peer fails or times out. A call that uses the tensors throws an InputError,
/// and changes nothing, during `averaged` or while the stream is capturing a CUDA graph.
///
/// With `on_failure = "continue"`, a call during which a worker fails completes on the survivors
/// instead. They rebuild the graph around their own parameters, momentum and step count. A step may
/// then be a local one, until all have reached the furthest step that any had completed.
///
/// The destructor does not wait, except for the transfers in flight on a GPU and under `adpsgd`.
class Gossiper {
 public:
  Gossiper(const Gossiper&) = delete;
  Gossiper& operator=(const Gossiper&) = delete;

  /// Collective. A worker that has run out of batches calls this, and keeps mixing without
  /// gradients until all workers have called it. Afterwards they may step again. In the meantime
  /// the others may step, but must make no other collective call.
  StepResult join();

  /// Lets workers stop together without waiting for each other. The flags spread in the background,
  /// and some steps later every worker's step returns them, once. Unless the algorithm is
  /// asynchronous, that is the same step on all workers.
  void raise(std::uint32_t flags);
  /// Collective. Returns the flags that have been raised, and that no step has returned yet.
  std::uint32_t collect_flags();

  /// Collective. Rebuilds the topology with that many peers per round, and restarts its rounds. If
  /// the topology or the algorithm does not allow it, all throw an InputError and nothing changes.
  void set_peers(int peers);
  /// Collective. Makes the checks of a later `set_peers` now, and chooses its step size, so that a
  /// schedule that cannot work fails before training. It throws as `set_peers` does.
  ResolvedOptions prepare_peers(int peers);

  /// Collective. Temporarily swaps in the average model, which includes the messages in flight.
  /// Use it to evaluate. Later results are bitwise identical to those of a run without the call.
  /// An outer optimizer's step counts only once it has been merged.
  AveragedScope averaged();
  /// Collective. Permanently sets every worker's tensors to the average model.
  void average_parameters();
  /// Collective. Gives every worker the tensors of `root`, and then acts as `reset_state`. Throws
  /// an InputError if `root` is not a rank.
  void broadcast_parameters(int root = 0);
  /// Collective. Call it after loading weights. It drops the rounds in flight, and reinitialises
  /// the history of the algorithm, SlowMo and the outer optimizer from the tensors. The tensors and
  /// the local optimizer's momentum stay as they are, except that ranks which must share one model
  /// (under `allreduce`, `ef-allreduce` and `dgc`, or in a group) get the tensors of the lowest
  /// one.
  void reset_state();
  /// Collective. Returns the mean over the workers of the squared distance to the average model.
  double consensus_distance();

  /// Collective. Adds a checkpoint to a folder that all workers share, and returns its path. Once
  /// it is complete, all but the newest `keep` checkpoints are removed. Saving changes no later
  /// result. All workers throw a NonFiniteError if the model or its state is not finite, or an
  /// InputError if any of them cannot write. The earlier checkpoints are then kept.
  std::filesystem::path save(const std::filesystem::path& folder,
                             const TrainerState& trainer_state = {}, int keep = 2);
  /// Collective. Resumes from the newest intact checkpoint in the folder, or from the one whose
  /// path `save` has returned, and fills the buffers that were saved with it. Returns nothing if
  /// the folder has no checkpoint. Throws an InputError if none is intact, a file cannot be read,
  /// the model differs or the format is newer. A load that throws changes nothing.
  std::optional<LoadResult> load(const std::filesystem::path& folder,
                                 const std::vector<Parameter>& buffers = {});

  /// Continues the step count of a Gossiper that this one replaces. All workers must give the same
  /// number, since it decides in which steps they communicate. Throws an InputError if it is
  /// negative.
  void set_step(std::int64_t steps_taken);

  /// Makes the destructor skip all waiting, as it does while a C++ exception unwinds. Call it when
  /// this worker has failed, and the others may never answer.
  void abandon();

  /// Advances the transfers without blocking. Call it during long computations, unless
  /// `progresses_in_background` is true.
  void progress();
  /// Returns true if transfers advance without calls into the library.
  [[nodiscard]] bool progresses_in_background() const;

  /// Returns the algorithm, graph and step size that are in use.
  [[nodiscard]] ResolvedOptions resolved_options() const;
  /// Returns a description of the back end, such as "cpu (AVX2)".
  [[nodiscard]] std::string backend() const;
  /// Returns a few lines for a log: the resolved options, back end, memory use and transport.
  [[nodiscard]] std::string describe() const;

  // A name from release 0.1.
  [[nodiscard]] Choices choices() const { return resolved_options(); }

 protected:
  explicit Gossiper(std::shared_ptr<Replica> replica) : replica_(std::move(replica)) {}
  Gossiper(Gossiper&&) noexcept = default;
  Gossiper& operator=(Gossiper&&) noexcept = default;
  ~Gossiper() = default;

  [[nodiscard]] Replica& replica() const { return *replica_; }
  /// Acts as `averaged`. The scope keeps `held` until it has restored the tensors' own values.
  AveragedScope averaged_holding(std::shared_ptr<void> held);

 private:
  std::shared_ptr<Replica> replica_;
};

}  // namespace gossip

template <>
struct std::tuple_size<gossip::StepResult> : std::integral_constant<std::size_t, 3> {};
template <std::size_t Index>
struct std::tuple_element<Index, gossip::StepResult>
    : std::tuple_element<Index, std::tuple<std::uint64_t, double, std::uint32_t>> {};
