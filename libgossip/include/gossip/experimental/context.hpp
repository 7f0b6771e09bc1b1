#pragma once

#include <gossip/communicator.hpp>
#include <gossip/experimental/exchange.hpp>
#include <gossip/experimental/pass.hpp>
#include <gossip/experimental/plan.hpp>

#include <set>

namespace gossip {

class Algorithm;
class Bucket;
class Gradients;
class LocalOptimizer;
class Monitor;
class RingAllReduce;
struct Channels;
struct SharedContext;

/// The step that the engine is taking.
struct Step {
  /// Steps count from 1, so this is 0 before the first.
  std::int64_t number = 0;
  /// True if this worker has joined. It then has no gradients, and its learning rate may be stale.
  bool idle = false;
  /// These cover the whole model, and carry the factor that clips them. They are null between
  /// steps.
  Gradients* gradients = nullptr;
  /// The last learning rate that all workers agreed on. It applies while all of them are idle.
  double common_lr = 0;
};

/// All that an algorithm sees: one bucket, the plan, and the means to compute and to communicate.
/// Computation is deferred. The algorithm adds statements to `pass`, and `run` executes them in one
/// trip through memory.
class Context {
 public:
  const Plan& plan;
  const Step& step;
  /// The parameters that the algorithm mixes.
  Vector values;
  Pass pass;

  // State, which checkpoints hold. These throw an InputError outside the algorithm's constructor,
  // and if a name is requested twice.

  /// Returns a model-sized vector, which starts at 0.
  [[nodiscard]] Vector vector(const std::string& name, Lifetime lifetime = Lifetime::history);
  [[nodiscard]] double& scalar(const std::string& name, double initial = 0);
  /// Gives the initial values to the algorithm's state whose lifetime is `history`.
  void reset_history();

  // Computation. The first two throw an InputError outside a step.

  /// Adds `target -= lr * d` to the pass, where d is the local optimizer's update direction. That
  /// also updates the optimizer's momentum, so call it once in a step. A Mixer has no d.
  void local_step(Vector target, double lr) { local_step(target, gradients(), lr); }
  /// Returns this step's gradient, clipped and without weight decay, for use in `pass`. A tensor
  /// that has none counts as 0.
  [[nodiscard]] Sum gradient();
  /// Runs the pass, and returns ‖sum‖², for which the host waits. The method must set
  /// `needs_whole_model`.
  [[nodiscard]] double squared_norm(const Sum& sum);
  /// Returns γ in this step, after its schedule. The method must set `uses_stepsize`.
  [[nodiscard]] double consensus_stepsize() const;
  /// Runs the pass, and clears it.
  void run();

  // Communication.

  /// Returns the number of the next round. Rounds count from 0 for each plan.
  [[nodiscard]] std::int64_t round() const { return static_cast<std::int64_t>(round_); }
  /// Returns that number, and counts the round as started.
  std::int64_t start_round() { return static_cast<std::int64_t>(round_++); }
  /// Returns this worker's peers and weights in a round. The result lasts until the next call.
  const Neighbourhood& neighbours(std::int64_t round);
  [[nodiscard]] Exchange make_exchange() const;
  /// Returns the communicator for small collectives. Their bits count as control traffic, and not
  /// as the algorithm's.
  Communicator& workers();

  // The rest is for the library's own use.

  /// `optimizer` is null if there is no local step, as in a Mixer.
  Context(const Plan& own_plan, Bucket& own_bucket, const SharedContext& shared,
          LocalOptimizer* optimizer);
  /// Returns a context on the same bucket, whose algorithm mixes `anchor` and not the tensors.
  [[nodiscard]] Context on_anchor(const Buffer& anchor, LocalOptimizer& optimizer) const;
  /// Builds the plan's algorithm, after which no more state can be requested.
  std::unique_ptr<Algorithm> make_algorithm();

  Bucket& bucket;
  Monitor& monitor;

  void local_step(Vector target, Gradients& gradients, double lr);
  void reset_rounds() { round_ = 0; }
  /// Returns the scratch buffer that all-reduces share. An anchor is flat, and is summed in place.
  [[nodiscard]] Buffer sum_buffer() const;
  [[nodiscard]] RingAllReduce make_ring(std::size_t flag_bytes,
                                        std::optional<DataType> rounding = {}) const;
  /// Lets another bucket use the message's memory. No transfer may be using it.
  void recycle(Message& message);
  void free_recycled();
  /// Returns true if the peers read this worker's messages in place.
  [[nodiscard]] bool has_shared_window() const;
  /// Returns a peer whose message has arrived before any exchange asked for it.
  std::optional<int> probe();
  /// Takes the largest learning rate among the workers that are not idle, or -1 if all are idle.
  /// Returns the learning rate that all workers then use.
  double adopt_common_lr(double largest) { return common_lr_ = largest < 0 ? common_lr_ : largest; }
  /// Collective. Finds that largest learning rate, and adopts it.
  double agree_on_lr(double lr) {
    return adopt_common_lr(workers().all_reduce(step.idle ? -1 : lr, Reduction::max));
  }

 private:
  friend class Encoder;

  [[nodiscard]] Gradients& gradients() const;
  /// Checks a request for state, and returns the name under which it is stored.
  std::string claim(const std::string& name);

  Channels& channels_;
  // It provides the memory for transfers, so that the buckets can share that.
  Backend& model_backend_;
  std::optional<Buffer> anchor_;
  LocalOptimizer* optimizer_;
  double& common_lr_;
  double& round_;
  Neighbourhood neighbours_;
  Vector clipped_;  // `gradient` needs this copy, because a Sum has its factors on the host.

  std::string prefix_;
  std::set<std::string> claimed_;
  std::vector<Vector> history_vectors_;
  std::vector<std::pair<double*, double>> history_scalars_;  // Each comes with its initial value.
  std::size_t encoders_ = 0;
  bool is_complete_ = false;
};

}  // namespace gossip
