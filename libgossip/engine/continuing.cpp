// How a replica continues after a failure. Recovery explains how the workers find a common step.
//
// Each survivor keeps its de-biased parameters z, its local optimizer's state and whatever else
// does not depend on the graph. The rounds in flight are dropped, and every push-sum weight
// restarts from 1. Each z is a model of its own and not a share of a sum, so no mass goes missing.
#include "libgossip/engine/replica.hpp"

#include <gossip/buffers.hpp>
#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace gossip {
namespace {

/// What each survivor tells the others before they rebuild.
struct Survivor {
  std::int64_t last_mixed_step;
  std::int32_t requested_peers;
  std::int32_t has_stepped_alone;
};

/// A worker's `last_mixed_step` while another worker's model overwrites its own.
constexpr std::int64_t partly_overwritten = -1;

Buffer on_host(const Buffer& buffer, Stream stream) {
  Buffer copy = Buffer::on_host(buffer.size());
  copy_bytes(copy.data(), buffer.data(), buffer.size(), buffer.device(), stream);
  return copy;
}

}  // namespace

void Replica::enable_recovery() {
  if (!recovery().is_complete(*world_.state().group)) {
    throw InputError(
        "on_failure 'continue' needs all workers of the job, since they recover together; pass the "
        "whole world, and not a group from split()",
        Error::Scope::all_workers);
  }
  const std::string warning = recovery().enable();
  if (!warning.empty() && world_.rank() == 0) unreported_warnings_.push_back(warning);
}

void Replica::refuse_outdated_plan() const {
  if (!is_outdated()) return;
  throw PeerError(
      "a worker has failed, and this optimizer has on_failure 'stop'; give 'continue' to all "
      "optimizers of the job");
}

void Replica::run_collective(const std::function<void()>& work) {
  world_.retry_on_failure([&] {
    // While the average is swapped in, the rebuild waits for the next call.
    if (is_outdated() && !own_values_) rebuild();
    work();
  });
}

std::optional<FlagAllReduce::Flags> Replica::step_despite_failures(const float* skip_flag) {
  Recovery& recovery = this->recovery();
  if (!recovery.retries_here())
    throw InputError("a step cannot be repeated, so take it outside retry_on_failure()");
  if (world_.size() < options_.min_workers) {
    throw TooFewWorkers(fmt::format(
        "only {} workers are left, and min_workers is {}; save a checkpoint, and restart with more",
        world_.size(), options_.min_workers));
  }

  ++step_.number;
  ActivePlan::StepParts remaining;
  while (!recovery.is_catching_up()) {
    if (is_outdated()) {
      // Some have taken the local half already, and the new plan should find all equally far.
      if (generation_ != dismantled && std::exchange(remaining.local, false))
        active_->step(lr, skip_flag, {.mixing = false});
      run_collective([] {});
      remaining.mixing = last_mixed_step_ < recovery.current_step();
    }
    try {
      const Recovery::Nesting nesting(recovery);
      transport().begin_step(step_.number);
      active_->step(lr, skip_flag, std::exchange(remaining, {.local = false}));
      last_mixed_step_ = recovery.current_step();
      const std::optional<FlagAllReduce::Flags> flags = flags_->step();
      recovery.complete_step(flags);
      return flags;
    } catch (const WorkerFailure&) {
      recovery.regroup();
    }
  }

  active_->step(lr, skip_flag, {.local = remaining.local, .mixing = false});
  if (shares_one_model(plan()) && last_mixed_step_ < recovery.current_step()) {
    active_->for_each_algorithm(&Algorithm::finish_step_alone, lr);
    checksum_after_missed_step_ = checksum_of_shared_model();
  }
  const std::optional<FlagAllReduce::Flags> flags = recovery.replay_step();
  flags_->mark_as_returned(flags.value_or(0));
  return flags;
}

void Replica::collect_interrupted_flags() {
  collected_flags_ |= static_cast<std::uint32_t>(flags_->restart(flag_slack(plan())));
  for (const std::uint32_t flags : world_.all_gather(collected_flags_)) collected_flags_ |= flags;
}

void Replica::rebuild() {
  if (!continues_on_failure(options_)) refuse_outdated_plan();
  tensors().widen();
  collect_interrupted_flags();
  const std::vector<Survivor> all = world_.all_gather(
      Survivor{last_mixed_step_, requested_peers, checksum_after_missed_step_ ? 1 : 0});
  const auto [least, most] = std::ranges::minmax_element(all, {}, &Survivor::last_mixed_step);
  const std::int64_t furthest = most->last_mixed_step;
  // A change of peers may have been interrupted.
  requested_peers = all.front().requested_peers;

  const std::vector<std::string> known_warnings = plan().warnings;
  plans_.clear();
  const std::shared_ptr<const Plan> next =
      plan_for(requested_peers > 0 ? requested_peers : options_.peers);
  // An interrupted load may have moved only some workers' flags to another channel.
  *flags_ = FlagAllReduce(duplicate(world_), flag_slack(*next));
  flags_->raise(still_working);  // This step's flag has been dropped with the old reduction.

  update_step_counts();
  backend_->wait();  // The copies below must see the results of all queued kernels.
  if (shares_one_model(*next)) {
    const bool is_behind = last_mixed_step_ < furthest;
    const bool leader_has_failed = std::ranges::any_of(all, [&](const Survivor& survivor) {
      return survivor.has_stepped_alone != 0 && survivor.last_mixed_step == furthest;
    });
    // With buckets, even workers in the same step may have applied different parts of it.
    const bool all_may_differ =
        next->buckets > 1 || leader_has_failed || furthest == partly_overwritten;
    if (all_may_differ || least->last_mixed_step < furthest)
      restore_shared_model(static_cast<int>(most - all.begin()), all_may_differ || is_behind);
    if (is_behind && generation_ != dismantled)
      active_->for_each_algorithm(&Algorithm::skip_interrupted_round);
  }
  last_mixed_step_ = std::max<std::int64_t>(furthest, 0);

  backend_->wait();  // Queued kernels may still use the memory that is freed next.
  replace_plan("the plan for the remaining workers could not be built", [&] {
    model_->state.drop_shared_history();
    activate(next);
  });
  active_->recover();
  generation_ = transport().generation;
  // Anchors that are never mixed must be equal.
  if (next->outer && next->method->sends_gradients) adopt_average();

  for (const std::string& warning : next->warnings) {
    if (std::ranges::count(known_warnings, warning) == 0) unreported_warnings_.push_back(warning);
  }
}

std::vector<Buffer> Replica::shared_state() const {
  std::vector<Buffer> state;
  if (plan().method->sends_gradients) return state;  // With error feedback, momentum is local.
  for (const State::Entries* entries :
       {&model_->state.all_vectors(), &model_->state.all_numbers()}) {
    for (const auto& [name, entry] : *entries) {
      if (entry.lifetime == Lifetime::optimizer) state.push_back(entry.buffer);
    }
  }
  return state;
}

std::uint32_t Replica::checksum_of_shared_model() {
  const std::vector<float> values = values_of(tensors().parameters(), options_.stream);
  Checksum checksum;
  checksum.add(std::span(values));
  for (const Buffer& buffer : shared_state())
    checksum.add(on_host(buffer, options_.stream).as<const std::byte>());
  return checksum.value();
}

void Replica::restore_shared_model(int leader, bool needs_it) {
  // The others only relay it, since their trainer may have loaded weights after their last step.
  const bool adopts = needs_it && world_.rank() != leader;
  const std::optional<std::uint32_t> unedited = std::exchange(checksum_after_missed_step_, {});
  const std::uint32_t before = unedited ? checksum_of_shared_model() : 0;
  if (adopts) last_mixed_step_ = partly_overwritten;

  std::vector<float> values = values_of(tensors().parameters(), options_.stream);
  world_.broadcast(std::span(values), leader);
  if (adopts) assign_values(values);
  for (const Buffer& buffer : shared_state()) {
    const Buffer copy = on_host(buffer, options_.stream);
    world_.broadcast(copy.as(), leader);
    if (adopts)
      copy_bytes(buffer.data(), copy.data(), copy.size(), buffer.device(), options_.stream);
  }

  if (!unedited || before == unedited || before == checksum_of_shared_model()) return;
  unreported_warnings_.push_back(fmt::format(
      "rank {} missed a step in a failure and now has another worker's model, which replaces the "
      "weights or optimizer state that were changed after that step; if they were loaded on this "
      "rank only, load them again",
      world_.initial_rank(world_.rank())));
}

void Replica::report_failures(StepResult& result) {
  result.rank = world_.rank();
  result.workers = world_.size();
  const std::vector<int>& failed = recovery().failed_ranks();
  if (failures_reported_ < failed.size()) {
    result.failed_ranks.assign(failed.begin() + static_cast<std::ptrdiff_t>(failures_reported_),
                               failed.end());
    std::ranges::sort(result.failed_ranks);
    recovery().failures_reported = failures_reported_ = failed.size();
    result.warnings.push_back(
        fmt::format("step {}: rank{} {} failed, and {} of {} workers are left", step_.number,
                    result.failed_ranks.size() > 1 ? "s" : "", fmt::join(result.failed_ranks, ", "),
                    world_.size(), initial_workers_));
  }
  for (std::string& warning : std::exchange(unreported_warnings_, {}))
    result.warnings.push_back(std::move(warning));
}

}  // namespace gossip
