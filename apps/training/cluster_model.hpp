#pragma once

#include "training/settings.hpp"

#include <gossip/random.hpp>
#include <gossip/simulate.hpp>

#include <optional>

namespace gossip::app {

/// `--link`, `--compute-time` and `--stragglers`: how long things take on the cluster that a run
/// stands for.
class ClusterModel {
 public:
  /// Throws an InputError for a spec that it cannot read.
  explicit ClusterModel(const Settings& settings);

  [[nodiscard]] bool has_link() const { return link_.has_value(); }
  /// For a simulation: none if the settings model nothing, so that its clock is the real one.
  [[nodiscard]] std::optional<Network> network() const;
  [[nodiscard]] bool is_virtual(const Communicator& world) const {
    return network() && world.transport() == "simulated";
  }

  /// Runs a worker's gradient, and lets the time pass that it is to take.
  template <class Work>
  void compute(Communicator& world, std::int64_t step, const Work& work) const {
    const double start = own_seconds(world);
    work();
    const double taken = own_seconds(world) - start;
    const double modelled = compute_seconds_.value_or(taken) * slowdown(world.rank(), step);
    const double due = is_virtual(world) ? modelled : modelled - taken;
    if (due > 0) world.spend(due);
  }

  /// Runs the optimizer's step, whose time a given `--compute-time` includes.
  template <class Work>
  auto optimize(Communicator& world, const Work& work) const {
    if (compute_seconds_ || !is_virtual(world)) return work();
    const double start = own_seconds(world);
    auto result = work();
    world.spend(own_seconds(world) - start);
    return result;
  }

 private:
  /// In a simulation, only those in which the worker's thread runs.
  [[nodiscard]] double own_seconds(const Communicator& world) const;
  [[nodiscard]] double slowdown(int worker, std::int64_t step) const;
  void read_stragglers(const std::string& text);

  int workers_;
  Random random_;
  std::optional<Network> link_;
  std::optional<double> compute_seconds_;
  std::size_t stragglers_ = 0;
  double factor_ = 5;
  bool transient_ = false;
};

}  // namespace gossip::app
