#pragma once

#include "libgossip/algorithms/slowmo.hpp"
#include "libgossip/group.hpp"

#include <gossip/gossiper.hpp>

#include <optional>

namespace gossip {

/// An algorithm, with the parts that combine with it: groups, clipping, local steps and slowmo.
class Stepper {
 public:
  /// Collective.
  Stepper(Communicator world, const std::shared_ptr<const Plan>& plan, Backend& backend,
          Tensors& tensors, const BackendRequest& request);

  /// Collective. The tensors hold their starting values.
  void begin();
  /// An idle worker has no gradient.
  void step(double lr, bool idle);
  /// Collective.
  void change_plan(std::shared_ptr<const Plan> next);
  /// Collective. All workers' tensors have been given one value, from which the run starts anew.
  void restart();
  /// Once settled. Loading takes the place of `begin`.
  void persist(Archive& archive);

  /// Collective: adds this rank's share of the average model to a flat model of zeros.
  void contribute_to_average(const Buffer& model);

  /// So far, in gossip and within the group.
  [[nodiscard]] StepResult totals() const;
  /// With groups, of this rank's slice.
  [[nodiscard]] Worker& worker() const { return *worker_; }
  [[nodiscard]] Algorithm& algorithm() const { return *algorithm_; }

 private:
  void choose_gradients(double& lr, bool idle);
  [[nodiscard]] bool has_round(std::int64_t step) const;

  Tensors& tensors_;
  std::optional<Group> group_;
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<Algorithm> algorithm_;
  std::optional<SlowMo> slowmo_;
  std::optional<Gradients> none_;
  std::optional<Gradients> clipped_;
};

}  // namespace gossip
