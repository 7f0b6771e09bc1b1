// How the ranks come to agree on their model and their plan.
#pragma once

#include "libgossip/engine/memory_use.hpp"

#include <gossip/communicator.hpp>
#include <gossip/experimental/plan.hpp>

namespace gossip {

/// Collective. Unless every worker's list matches rank 0's position by position, all throw an
/// InputError that names the tensor. Names may differ, as long as they show no other order.
void require_same_tensors(Communicator& world, const std::vector<Parameter>& tensors);

void require_min_workers(const Options& options, int workers);

/// Collective. Unless each edge has the same weight at its sender and at its receiver, all throw an
/// InputError. A worker would otherwise wait for a message that nobody sends.
void require_matching_edges(Communicator& world, const Schedule& schedule, int worker);

/// Collective. Returns the group size that `Options::whole_node` stands for.
int ranks_per_node(Communicator& world);

/// Collective. Returns the plan on which all workers agree, with γ chosen. If it cannot work for
/// any one of them, all throw the same error.
std::shared_ptr<const Plan> agree_on_plan(Communicator& world, const Options& options, Role role,
                                          const ModelSize& model);

/// Collective. Acts as `agree_on_plan`, for the workers that are left after a failure. If the graph
/// does not allow their number, the plan has a warning and the first of these that works: the same
/// topology with its default peers, "exponential", and "ring".
std::shared_ptr<const Plan> agree_on_plan_or_fall_back(Communicator& world, const Options& options,
                                                       Role role, const ModelSize& model);

}  // namespace gossip
