#pragma once

#include "libgossip/algorithms/monitor.hpp"
#include "libgossip/exchange/exchange.hpp"
#include "libgossip/exchange/ring_all_reduce.hpp"

namespace gossip {

/// The connections between the ranks that gossip with each other.
struct Channels {
  Communicator workers;
  /// Only the bits on this channel count as the algorithm's.
  Channel data;
  Channel control;
};

/// The step that the engine is taking.
struct Step {
  std::int64_t number = 0;
  /// True if this worker has joined. It then has no gradients, and its learning rate may be stale.
  bool idle = false;
  /// These cover the whole model, and are already clipped.
  Gradients* gradients = nullptr;
  /// The last learning rate that all workers agreed on. It applies while all of them are idle.
  double common_lr = 0;
};

/// What the contexts of one rank share. All of it outlives a change of plan.
struct SharedContext {
  Channels& channels;
  Monitor& monitor;
  Step& step;
};

/// All that an algorithm sees: one bucket, the plan, and the means to compute and to communicate.
/// Computation is deferred. The algorithm adds statements to `pass`, and `run` executes them in one
/// trip through memory.
class Context {
 public:
  /// `optimizer` is null if there is no local step, as in a Mixer.
  Context(const Plan& own_plan, Bucket& own_bucket, const SharedContext& shared,
          LocalOptimizer* optimizer);
  /// Returns a context on the same bucket, whose algorithm mixes `anchor` and not the tensors.
  [[nodiscard]] Context on_anchor(const Buffer& anchor, LocalOptimizer& optimizer) const;

  const Plan& plan;
  Bucket& bucket;
  /// The parameters that the algorithm mixes.
  Vector values = bucket.values();
  const Step& step;
  Monitor& monitor;
  Pass pass;

  // State. An algorithm must request all of it in its constructor.

  [[nodiscard]] Vector vector(const std::string& name,
                              Lifetime lifetime = Lifetime::history) const {
    return bucket.vector(name, lifetime);
  }
  [[nodiscard]] double& scalar(const std::string& name, double initial = 0) const {
    return bucket.scalar(name, Lifetime::history, initial);
  }
  /// Returns the scratch buffer that all-reduces share. An anchor is flat, and is summed in place.
  [[nodiscard]] Buffer sum_buffer() const {
    return anchor_ ? *anchor_ : bucket.state.vector("sum", Lifetime::scratch);
  }

  // Computation.

  /// Adds `target -= lr * d` to the pass, where d is the local optimizer's update direction.
  void local_step(Vector target, Gradients& gradients, double lr) {
    if (optimizer_ != nullptr) optimizer_->step(pass, target, gradients, lr);
  }
  /// Gives `message` its memory, its codec and the seed of this worker in `round`.
  void prepare(Message& message, std::int64_t round, bool lossless = false);
  /// Prepares the message, and adds `message = C(value)` to the pass.
  void encode(Message& message, std::int64_t round, const Sum& value, bool lossless = false);
  void run();
  /// Lets another bucket use the message's memory. No transfer may be using it.
  void recycle(Message& message) { model_backend_.recycle(message); }
  void free_recycled() { model_backend_.free_recycled(); }

  // Communication.

  /// Returns the number of the next round. Rounds count from 0 for each plan.
  [[nodiscard]] std::int64_t round() const { return static_cast<std::int64_t>(round_); }
  /// Returns that number, and counts the round as started.
  std::int64_t start_round() { return static_cast<std::int64_t>(round_++); }
  void reset_rounds() { round_ = 0; }
  /// Returns this worker's peers and weights in a round. The result lasts until the next call.
  const Neighbourhood& neighbours(std::int64_t round);

  [[nodiscard]] Exchange make_exchange() const { return {model_backend_, channels_.data}; }
  [[nodiscard]] RingAllReduce make_ring(std::size_t flag_bytes,
                                        std::optional<DataType> rounding = {}) const;
  /// Returns a peer whose message has arrived before any exchange asked for it.
  std::optional<int> probe() { return channels_.data.probe(); }
  /// Returns the communicator for small collectives, whose bits count as control traffic.
  Communicator& workers() { return channels_.workers; }
  /// Takes the largest learning rate among the workers that are not idle, or -1 if all are idle.
  /// Returns the learning rate that all workers then use.
  double adopt_common_lr(double largest) { return common_lr_ = largest < 0 ? common_lr_ : largest; }
  /// Collective. Finds that largest learning rate, and adopts it.
  double agree_on_lr(double lr) {
    return adopt_common_lr(workers().all_reduce(step.idle ? -1 : lr, Reduction::max));
  }

 private:
  Channels& channels_;
  // It provides the memory for transfers, so that the buckets can share that.
  Backend& model_backend_ = bucket.tensors.backend();
  std::optional<Buffer> anchor_;
  LocalOptimizer* optimizer_;
  double& common_lr_;
  double& round_ = scalar("round");
  Neighbourhood neighbours_;
};

}  // namespace gossip
