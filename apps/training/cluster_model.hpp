#pragma once

#include "settings/settings.hpp"

#include <gossip/random.hpp>
#include <gossip/simulate.hpp>

#include <optional>

namespace gossip::app {

/// Models the timing of a cluster, as `--link`, `--compute-time` and `--stragglers` describe it.
class ClusterModel {
 public:
  /// Throws an InputError if one of the three values is invalid.
  explicit ClusterModel(const Settings& settings);

  [[nodiscard]] bool has_link() const { return link_.has_value(); }
  /// Returns the network to simulate, or nothing if no timing is modelled and the real clock is
  /// used.
  [[nodiscard]] std::optional<Network> network() const;
  [[nodiscard]] bool is_virtual(const Communicator& world) const {
    return network() && world.transport() == "simulated";
  }

  /// Calls `work`, which computes a gradient, and then lets the rest of its modelled time pass.
  template <class Work>
  void compute(Communicator& world, std::int64_t step, const Work& work) const {
    const double start = own_seconds(world);
    work();
    const double taken = own_seconds(world) - start;
    const double modelled =
        compute_seconds_.value_or(taken) * slowdown(world.initial_rank(world.rank()), step);
    const double due = is_virtual(world) ? modelled : modelled - taken;
    if (due > 0) world.spend(due);
  }

  /// Calls `work`, which takes the optimizer step. If `--compute-time` is set, it covers this too.
  template <class Work>
  auto optimize(Communicator& world, const Work& work) const {
    if (compute_seconds_ || !is_virtual(world)) return work();
    const double start = own_seconds(world);
    auto result = work();
    world.spend(own_seconds(world) - start);
    return result;
  }

 private:
  /// Returns the wall time; or with a virtual clock, the CPU time of the worker's thread.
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
