// The memory that a plan takes, which is found before any of it is allocated.
#pragma once

#include "libgossip/backend/backend.hpp"

#include <gossip/communicator.hpp>
#include <gossip/experimental/plan.hpp>

namespace gossip {

/// What a plan requests when it is put in operation.
struct Inventory {
  StateLayout state;
  std::size_t exchanges = 0;
  std::size_t encoders = 0;
  std::size_t rings = 0;
};

/// Puts the plan in operation around an empty model, and returns what it has requested.
Inventory take_inventory(const std::shared_ptr<const Plan>& plan);

/// One rank's model, as far as the planner needs to know it.
struct ModelSize {
  const Backend& backend;
  /// The size of the float32 masters that the library keeps for 16-bit weights.
  std::size_t master_bytes = 0;
  /// It is true if a plan that suits a SharedWindow is expected to get one.
  bool may_share_memory = false;
};

/// Throws an InputError if the model has too few tensors for the plan's fragments.
MemoryUse memory_use_of(const Plan& plan, const Inventory& inventory, const ModelSize& model,
                        int rank);

/// Collective. Throws an InputError if the workers cannot take a step in the memory that they have.
void require_memory(Communicator& world, const Plan& plan, const Backend& backend);

/// Adds a warning to the plan if this worker's share of the memory does not hold its peak.
void warn_of_memory(Plan& plan, std::size_t available);

}  // namespace gossip
