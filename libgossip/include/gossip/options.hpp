#pragma once

#include <gossip/allocator.hpp>
#include <gossip/compressor.hpp>
#include <gossip/device.hpp>
#include <gossip/mixing.hpp>
#include <gossip/topology.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gossip {

/// Holds either a spec, such as "topk:0.01" on the command line, or your own object.
template <class T>
class SpecOr {
 public:
  SpecOr(const char* spec) : spec_(spec) {}
  SpecOr(std::string spec) : spec_(std::move(spec)) {}
  SpecOr(std::string_view spec) : spec_(spec) {}
  template <class Derived>
  SpecOr(std::shared_ptr<Derived> object) : object_(std::move(object)) {}

  /// Returns the spec, or the object's name.
  [[nodiscard]] std::string text() const { return object_ ? object_->name() : spec_; }
  /// Returns null for a spec.
  [[nodiscard]] const std::shared_ptr<const T>& object() const { return object_; }

 private:
  std::string spec_;
  std::shared_ptr<const T> object_;
};

/// The limit of `Options::threads`.
constexpr int max_threads = 1024;

/// Configures an Optimizer or a Mixer. All workers must give the same options, except where noted.
/// <gossip/option_table.hpp> describes them for programs that parse them.
struct Options {
  /// "auto" means `sgp`; or `choco` if the compressor needs it, or `dpsgd` if `quasi_global` does.
  std::string algorithm = "auto";
  /// The communication graph, its mixing weights, and the compression of its messages.
  SpecOr<Topology> topology = "exponential";
  SpecOr<Mixing> mixing = "auto";
  SpecOr<Compressor> compressor = "none";
  /// The number of peers that a worker sends to per round. If unset, the topology decides.
  std::optional<int> peers{};
  /// Transfers run during the next gradient, where the algorithm has such a form.
  bool overlap = true;
  /// This many extra rounds of overlapped `sgp` may stay in flight. Above 0, results depend on
  /// timing.
  int staleness = 0;
  /// The number of local steps per gossip round, or per step of the outer optimizer.
  int local_steps = 1;
  /// "TAU:BETA" takes the exact average every TAU steps, and applies slow momentum BETA to it.
  std::string slowmo = "none";
  /// This many consecutive ranks are one node of the graph, and each gossips a slice of the model.
  int group_size = 1;
  /// As the group size, this makes one group of each machine's ranks.
  static constexpr int whole_node = 0;

  /// The step size γ of `choco`, `deep-squeeze` and `motef`. If unset, the library chooses a stable
  /// value.
  std::optional<double> consensus_stepsize{};
  /// The public copies of `choco` and `motef` start at the common initial model ("shared"), or at
  /// "zero".
  std::string copies = "shared";

  /// It is "sgd", or "adam" or "adamw" with `[:beta1=0.9][:beta2=0.999][:eps=1e-8]`.
  std::string local_optimizer = "sgd";
  /// The initial learning rate.
  double lr = 0.03;
  /// This and the next two apply only to `sgd`.
  double momentum = 0.9;
  bool nesterov = false;
  /// Momentum follows the model's whole change, mixing included, and not the local gradient.
  bool quasi_global = false;
  /// It is an L2 penalty added to the gradient, except that `adamw` decouples it.
  double weight_decay = 0;
  /// A worker's gradient is scaled down to this norm. 0 turns clipping off.
  double clip_norm = 0;

  /// Seeds random topologies and compressors.
  std::uint64_t seed = 1;
  /// Copy rank 0's parameters to all workers at construction.
  bool broadcast_parameters = true;

  /// For tensors on the CPU: the most threads that share a pass, the caller's included. No result
  /// depends on it, and it may differ between workers.
  int threads = 1;

  /// For tensors on a GPU: all work on them is ordered on this stream, which must outlive the
  /// optimizer. This and the next may differ between workers.
  Stream stream = nullptr;
  /// Give device memory straight to an MPI that reports at run time that it is CUDA-aware. Only
  /// Open MPI 5 or later and MPICH do; see `force_cuda_aware_mpi` for the others.
  bool cuda_aware_mpi = true;

  /// A worker whose gradient holds a NaN or an infinity takes no local step, but still mixes. This
  /// reads the gradient once more, and on a GPU the host waits for that.
  bool skip_non_finite = false;

  /// An overlapped message arrives one step late. With this it carries the parameters plus the last
  /// local step once more, which predicts the next step if there is momentum. It takes one more
  /// copy of the model, and has no effect without overlap.
  bool extrapolate = false;

  /// Give MPI device memory without asking it. An MPI that cannot take it will crash. This and the
  /// next may differ between workers.
  bool force_cuda_aware_mpi = false;
  /// Provides the memory for state and messages on the tensors' device. If unset, the library
  /// allocates it.
  Allocator allocator{};

  /// The model is cut between tensors into at most this many buckets of about equal size. Each has
  /// its own message, which leaves while the next is encoded. No synchronous result depends on it.
  int buckets = 1;

  /// It is "none", or "nesterov[:lr=0.7][:momentum=0.8][:rounds=auto][:fragments=1][:delay=0]" with
  /// an optional ":alpha=A". The change over `local_steps` steps is then the gradient of that
  /// optimizer, and the algorithm mixes its result. With `allreduce` this is DiLoCo.
  std::string outer_optimizer = "none";

  /// When a worker dies or freezes, the others "stop" with a PeerError, or "continue" without it.
  /// Continuing needs the simulator, or Open MPI 5 with its fault tolerance turned on; it then
  /// ignores SIGPIPE, unless the program handles that signal.
  std::string on_failure = "stop";
  /// Once fewer workers than this are left, the next step throws TooFewWorkers.
  int min_workers = 1;

  /// A factor from 0 to 1 on the consensus step size, by step: "constant", "step:STEP=FACTOR:...",
  /// "linear:STEP=FACTOR:STEP=FACTOR:..." or "inverse-time:TAU[:power=1]".
  std::string consensus_schedule = "constant";

  /// If all workers are MPI ranks on the CPUs of one host, they read the messages of `sgp`, `dpsgd`
  /// and `choco` in each other's memory. It changes no result.
  bool shared_memory = true;
};

/// The bytes that the library takes on one worker's device, besides the trainer's own tensors.
struct MemoryUse {
  /// The `state_copies`, which in a node group are those of the rank's slice.
  std::size_t state = 0;
  /// The state, the messages, the rings' buffers, and the masters of 16-bit weights.
  std::size_t stepping = 0;
  /// The peak during `averaged`, `average_parameters` and `save`.
  std::size_t averaging = 0;
  /// The peak during the uncompressed rounds that restart public copies, as after `set_peers`. It
  /// equals `stepping` for an algorithm without such rounds.
  std::size_t restarting = 0;
};

/// Returns a phrase such as "1.9 GiB to step, 2.3 GiB to evaluate or save".
std::string to_string(const MemoryUse& use);

/// What the options resolve to for a given number of workers, with every "auto" decided.
struct ResolvedOptions {
  std::string algorithm;
  std::string topology;  // This and `mixing` are empty if the algorithm has no graph.
  std::string mixing;
  std::string compressor;
  int peers = 0;
  /// The graph repeats after this many rounds. It is unset if the graph never repeats.
  std::optional<std::int64_t> period;
  bool overlap = false;
  /// Workers step at their own pace, and never wait for each other.
  bool asynchronous = false;
  int group_size = 1;
  bool uses_stepsize = false;
  std::optional<double> consensus_stepsize;
  /// The number of model-sized buffers that a worker keeps, besides its tensors and messages.
  std::size_t state_copies = 0;
  std::vector<std::string> warnings;
  /// The outer optimizer's spec with all its parts. It is empty if there is none.
  std::string outer_optimizer{};
  /// Every step averages the gradients, and so leaves all workers with the same model.
  bool shares_one_model = false;
  /// `Options::copies` may have an effect.
  bool uses_copies = false;
  MemoryUse memory{};
  /// The algorithm, SlowMo or the outer optimizer has state that would partly undo an edit of the
  /// weights, until `reset_state` is called.
  bool keeps_history = false;
};

/// Returns a one-line summary, without the warnings.
std::string to_string(const ResolvedOptions& resolved);

/// Throws the InputError that an Optimizer, or a Mixer, with these options would, without starting
/// MPI. Otherwise returns the resolved options, except for the step size, the outer optimizer's
/// rounds, the memory and the warnings.
ResolvedOptions check_options(const Options& options, int workers, bool for_mixer = false);

/// These list the names that those options take, for help texts.
std::vector<Listing> known_algorithms();
std::vector<Listing> known_local_optimizers();
std::vector<Listing> known_outer_optimizers();
std::vector<Listing> known_consensus_schedules();

}  // namespace gossip
