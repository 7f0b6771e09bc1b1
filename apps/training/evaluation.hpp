#pragma once

#include "training/material.hpp"

#include <gossip/gossiper.hpp>

#include <functional>

namespace gossip::app {

/// Of one subset, of which every model sees each sample exactly once.
struct Scores {
  Score average_model;
  Score own_model;
  std::vector<Score> worker_models;  // on rank 0 only
};

struct Evaluation {
  Scores test;
  std::optional<Scores> training;
  std::optional<Score> validation;  // of the average model
  double consensus_distance = 0;
};

/// Collective. It changes nothing that training depends on. `with_average` is called while the
/// model holds the average.
Evaluation evaluate(Communicator& world, Gossiper& gossiper, Model& model, const Material& material,
                    bool on_training_set,
                    const std::function<void(const Evaluation&)>& with_average);

}  // namespace gossip::app
