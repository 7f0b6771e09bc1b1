#pragma once

#include <gossip/gossip.hpp>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gossip::test {

using Floats = std::vector<float>;
/// Element `[step][worker]` holds that worker's parameters z after that many steps.
using Trajectory = std::vector<std::vector<Floats>>;

/// The device on which a `QuadraticModel` keeps its tensors. The GPU suite changes it.
inline Device default_device;

template <class T = float>
std::vector<T> fetch(const Buffer& buffer, Stream stream = nullptr) {
  std::vector<T> values(buffer.size() / sizeof(T));
  copy_bytes(values.data(), buffer.data(), buffer.size(), buffer.device(), stream);
  return values;
}

/// Runs `body` on simulated worlds of several sizes, or in the MPI suite on its ranks.
void on_each_world(const std::function<void(Communicator)>& body);

/// A quadratic objective for each worker. Worker i's gradient is `a[i] * (z - b[i])`.
struct Problem {
  std::vector<std::size_t> tensor_sizes;
  std::vector<Floats> start;  // Each worker has its own initial parameters.
  std::vector<Floats> a;
  std::vector<Floats> b;

  static Problem random(std::vector<std::size_t> tensor_sizes, int workers,
                        bool distinct_starts = false);
  [[nodiscard]] int workers() const { return static_cast<int>(start.size()); }
};

/// One worker's parameters and gradients for a `Problem`, which must outlive it.
class QuadraticModel {
 public:
  QuadraticModel(const Problem& problem, int worker, Device device = default_device);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  /// Computes the gradient, and takes an optimizer step.
  StepResult step(Optimizer& optimizer);
  [[nodiscard]] const Floats& z();
  /// Overwrites the parameters, as a trainer may do between steps.
  void set_z(const Floats& z);
  /// Takes a step along this gradient instead of the problem's.
  StepResult step_along(Optimizer& optimizer, const Floats& gradient);

 private:
  const Problem& problem_;
  int worker_;
  Floats z_;
  Floats gradient_;
  Buffer device_z_;
  Buffer device_gradient_;
  std::vector<Parameter> parameters_;
};

/// Returns the two halves of host memory as tensors.
std::vector<Parameter> in_two_tensors(std::span<float> z, std::span<const float> gradient = {});

/// Maps a step to the number of peers that is used from that step on.
using PeerChanges = std::map<int, int>;

std::vector<Floats> run_worker(const Communicator& world, const Problem& problem,
                               const Options& options, int steps, const PeerChanges& changes = {});
Trajectory run_simulated(const Problem& problem, const Options& options, int steps,
                         const PeerChanges& changes = {});

/// Returns the largest difference over all steps, workers and elements.
double largest_gap(const Trajectory& a, const Trajectory& b);

/// Returns options for `allreduce`, `sgp`, `dpsgd` and `choco`, with each supported compressor,
/// with and without overlap. All accept any number of peers, and all but `dpsgd` accept any graph.
std::vector<Options> main_methods();
/// Returns each algorithm that takes an outer optimizer, with its parts. Some need two tensors.
std::vector<Options> outer_methods();
/// Returns the main methods, every other algorithm on a graph that it supports, and combinations
/// with other options such as SlowMo. It leaves out those that this many workers cannot run.
std::vector<Options> every_method(int workers);
bool is_accepted(const Options& options, int workers, bool for_mixer = false);
/// Returns true if a Mixer must accept these options, which come from `every_method`.
bool suits_a_mixer(const Options& options);
/// Returns true if the results do not depend on timing.
bool is_synchronous(const Options& options);
/// Returns true if SlowMo or an outer optimizer takes the change of the tensors as its gradient.
bool has_outer_step(const Options& options);
/// Returns true if every step of an Optimizer leaves all workers with the same tensors.
bool shares_one_model(const Options& options);
/// Returns true if gossip alone preserves the average model.
bool keeps_average(const Options& options);
std::string label(const Options& options);

/// A static directed graph, written as a user of the library would.
class ArcTopology final : public Topology {
 public:
  using Arcs = std::vector<std::pair<int, int>>;

  ArcTopology(int workers, Arcs arcs) : Topology("arcs", workers, {}), arcs_(std::move(arcs)) {}
  /// Returns a graph of five workers with different degrees.
  static std::shared_ptr<ArcTopology> irregular();

  void out_edges(int worker, std::int64_t round, std::vector<Edge>& edges) const override;
  void in_edges(int worker, std::int64_t round, std::vector<Edge>& edges) const override;

 private:
  Arcs arcs_;
};

/// A user-defined compressor in plain host code, with variable-length messages. It sends the values
/// whose magnitude is above the mean, each with its index.
class AboveMean final : public Compressor {
 public:
  [[nodiscard]] std::string name() const override { return "above-mean"; }
  [[nodiscard]] std::size_t max_bytes(std::size_t elements) const override { return 8 * elements; }
  [[nodiscard]] std::size_t encode(std::span<const float> values, std::span<std::byte> message,
                                   const MessageOrigin& origin) const override;
  void decode_add(std::span<const std::byte> message, float scale, std::span<float> target,
                  const MessageOrigin& origin) const override;
};

}  // namespace gossip::test
