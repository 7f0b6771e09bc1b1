#include "libgossip/engine/planner.hpp"

#include "libgossip/comm/communicator_state.hpp"
#include "libgossip/config/config.hpp"

#include <gossip/error.hpp>
#include <gossip/experimental/method.hpp>
#include <gossip/link_failures.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <cmath>

namespace gossip {
namespace {

void require_capable_transport(const Plan& plan, const ManagedTransport& transport) {
  if (!transport.needs_expected_messages()) return;
  if (plan.method->asynchronous) {
    throw InputError(fmt::format(
        "'{}' answers messages that it does not expect, which {} cannot detect; start the job with "
        "mpirun, or use 'sgp' with a staleness",
        plan.algorithm, transport.name()));
  }
  if (!plan.compressor->traits().fixed_size) {
    throw InputError(fmt::format(
        "the messages of compressor '{}' vary in length, which {} does not allow; start the job "
        "with mpirun, or use a compressor of fixed size",
        plan.compressor->name(), transport.name()));
  }
}

/// Each edge adds a random multiple of its weight at its sender, and subtracts it at its receiver.
double edge_balance(const Schedule& schedule, int worker) {
  double balance = 0;
  for (std::int64_t round = 0; round < schedule.representative_rounds(); ++round) {
    const Neighbourhood neighbours = schedule.neighbourhood(worker, round);
    const Random random(round);
    for (const Share& share : neighbours.out)
      balance += share.weight * random.fork(worker).uniform(share.peer);
    for (const Share& share : neighbours.in)
      balance -= share.weight * random.fork(share.peer).uniform(worker);
  }
  return balance;
}

/// Collective.
void tune_on_rank_0(Communicator& world, Plan& plan, const Backend& backend) {
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    tune(plan, backend.layout().largest());
    warn_of_memory(plan, backend.memory_share(world.local_size()));
  });
  double gamma = plan.consensus_stepsize.value_or(0);
  std::string lines;
  for (const std::string& warning : plan.warnings) lines += warning + '\0';
  world.broadcast(std::span(&gamma, 1));
  world.broadcast(lines);
  if (plan.method->uses_stepsize) plan.consensus_stepsize = gamma;
  if (plan.outer)
    plan.outer->rounds = world.all_reduce(plan.outer->rounds.value_or(0), Reduction::max);
  plan.warnings = split(lines, '\0');
  plan.warnings.pop_back();
}

}  // namespace

void require_min_workers(const Options& options, int workers) {
  if (workers >= options.min_workers) return;
  throw InputError(fmt::format("min_workers is {}, but there are only {}; lower it, or start more",
                               options.min_workers, workers),
                   Error::Scope::all_workers);
}

void require_matching_edges(Communicator& world, const Schedule& schedule, int worker) {
  double balance = 0;
  world.propagate_errors([&] { balance = edge_balance(schedule, worker); });
  if (std::abs(world.all_reduce(balance)) <= 1e-6) return;
  throw InputError(
      fmt::format("senders and receivers disagree on the edges or weights of topology '{}'; give "
                  "all ranks the same seed and files, and have in_edges mirror out_edges",
                  schedule.topology().name()),
      Error::Scope::all_workers);
}

int ranks_per_node(Communicator& world) {
  const int size = world.all_reduce(world.local_size(), Reduction::max);
  world.propagate_errors([&] {
    if (world.local_size() == size && world.local_rank() == world.rank() % size) return;
    throw InputError(fmt::format(
        "groups of a whole node need {} consecutive ranks on every machine, but this one has {}, "
        "of which this is number {}; place ranks in equal blocks, or give the group size as a "
        "number",
        size, world.local_size(), world.local_rank()));
  });
  return size;
}

std::shared_ptr<const Plan> agree_on_plan(Communicator& world, const Options& options, Role role,
                                          const ModelSize& model) {
  world.require_agreement({{"peers", options.peers ? std::to_string(*options.peers) : "auto"}});
  std::shared_ptr<Plan> plan;
  world.propagate_errors([&] {
    plan = std::make_shared<Plan>(
        make_plan(options, role, world.rank(), world.size(), *world.state().schedules));
    plan->method->check(*plan, plan->worker);
    require_capable_transport(*plan, *world.state().transport);
    const Inventory inventory = take_inventory(plan);
    plan->state = inventory.state;
    plan->memory = memory_use_of(*plan, inventory, model, world.rank());
  });
  require_memory(world, *plan, model.backend);
  if (plan->schedule) require_matching_edges(world, *plan->schedule, plan->worker);
  tune_on_rank_0(world, *plan, model.backend);
  return plan;
}

std::shared_ptr<const Plan> agree_on_plan_or_fall_back(Communicator& world, const Options& options,
                                                       Role role, const ModelSize& model) {
  std::vector<Options> candidates(4, options);
  for (Options& fallback : std::span(candidates).subspan(1)) fallback.peers.reset();
  const std::string link_failures = link_failure_suffix(options.topology.text());
  candidates[2].topology = "exponential" + link_failures;
  candidates[3].topology = "ring" + link_failures;
  candidates[2].mixing = candidates[3].mixing = "auto";

  std::string reason;
  for (const Options& candidate : candidates) {
    try {
      auto plan = std::make_shared<Plan>(*agree_on_plan(world, candidate, role, model));
      if (reason.empty()) return plan;
      plan->warnings.push_back(fmt::format(
          "the {} remaining workers fall back to topology '{}' with its default peers, because {}",
          world.size(), candidate.topology.text(), reason));
      return plan;
    } catch (const InputError& error) {
      if (reason.empty()) reason = error.what();
    }
  }
  throw InputError(
      fmt::format("the {} remaining workers cannot continue: {}", world.size(), reason),
      Error::Scope::all_workers);
}

ResolvedOptions check_options(const Options& options, int workers, bool for_mixer) {
  ScheduleCache schedules;
  const auto plan = std::make_shared<Plan>(
      make_plan(options, for_mixer ? Role::mixer : Role::optimizer, 0, workers, schedules));
  const int distinct = plan->schedule ? plan->schedule->representative_workers() : 1;
  for (int worker = 0; worker < distinct; ++worker) plan->method->check(*plan, worker);
  require_min_workers(options, workers);
  plan->state = take_inventory(plan).state;
  return resolved_options_of(*plan);
}

}  // namespace gossip
