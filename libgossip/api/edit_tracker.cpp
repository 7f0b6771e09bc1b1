#include "libgossip/comm/optional_barrier.hpp"

#include <gossip/edit_tracker.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace gossip {
namespace {

/// What one worker tells the others.
struct Report {
  std::uint32_t checksum = 0;
  bool edited = false;
  bool state_loaded = false;
  bool layout_changed = false;
  std::uint8_t padding = 0;  // It is explicit so that no uninitialised byte is sent.
};

/// The ranks that report one kind of change.
struct Ranks {
  std::optional<int> lowest;
  bool all = true;
};

Ranks ranks_with(const std::vector<Report>& reports, bool Report::* change) {
  Ranks ranks;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    ranks.all = ranks.all && reports[rank].*change;
    if (!ranks.lowest && reports[rank].*change) ranks.lowest = rank;
  }
  return ranks;
}

/// Reading the barrier's messages this many steps late couples the workers no more tightly than
/// their algorithm does.
int lag_of(const Options& options) {
  constexpr int min_lag = 8;
  return std::max(min_lag, (options.staleness + 2) * options.local_steps);
}

}  // namespace

EditTracker::EditTracker(Communicator world, const Options& options,
                         const ResolvedOptions& resolved, std::function<std::uint32_t()> checksum)
    : world_(std::move(world)),
      barrier_(resolved.asynchronous ? nullptr
                                     : std::make_unique<OptionalBarrier>(world_, lag_of(options))),
      checksum_(std::move(checksum)),
      broadcasts_(options.broadcast_parameters),
      keeps_history_(resolved.keeps_history),
      shares_model_(resolved.shares_one_model),
      has_outer_optimizer_(!resolved.outer_optimizer.empty()),
      start_checksum_(checksum_()) {}

EditTracker::EditTracker(EditTracker&&) noexcept = default;
EditTracker& EditTracker::operator=(EditTracker&&) noexcept = default;
EditTracker::~EditTracker() = default;

// Writes that recur in every step, such as weight clipping, belong to the trainer's update rule.
bool EditTracker::is_routine() const {
  constexpr std::uint64_t enough_repeats = 3;
  return writes_ <= last_writes_ && repeats_ >= enough_repeats;
}

void EditTracker::record(const Changes& changes) {
  writes_ += changes.writes;
  state_loaded_ = state_loaded_ || changes.state;
  layout_changed_ = changes.layout;
  if (changes.writes == 0) return;
  // All writes since the last step count, so that an evaluation between two edits changes nothing.
  const bool may_be_load = writes_ >= changes.tensors;
  if (!is_routine() && (may_be_load || needs_repair() || start_checksum_)) {
    edited_ = true;
    unreported_edit_ = steps_;
  } else if (keeps_history_ && !std::exchange(warned_of_routine_, true)) {
    warnings_.emplace_back(
        "the weights are edited before every step, so the algorithm's history is no longer reset "
        "after these edits, and the algorithm may partly undo them; 'sgp', 'dpsgd', 'choco' and "
        "'allreduce' keep no history unless slowmo or an outer optimizer is on");
  }
}

bool EditTracker::needs_sync() {
  if (start_checksum_) return true;
  if (!barrier_) return layout_changed_;
  const bool required = (edited_ && needs_repair()) || (state_loaded_ && shares_model_);
  const std::optional<bool> all_requested =
      barrier_->arrive(edited_ || state_loaded_ || layout_changed_, required);
  // After a failure an edit waits for the next step. A new layout cannot, but all workers have it.
  if (!all_requested) return layout_changed_;
  if (*all_requested) return true;
  if (layout_changed_) {
    throw InputError(fmt::format(
        "parameters were frozen, unfrozen, added or moved on rank {} before step {}, but not on "
        "all ranks; make the same change on every rank before the same step",
        world_.rank(), steps_ + 1));
  }
  warn_of_unmatched_edit();
  edited_ = edited_ && required;
  state_loaded_ = state_loaded_ && required;
  return false;
}

EditTracker::Repairs EditTracker::plan_repairs() {
  const bool at_start = start_checksum_.has_value();
  const std::uint32_t checksum = at_start ? checksum_() : 0;
  if (at_start && checksum != *start_checksum_) {
    edited_ = true;
    unreported_edit_ = steps_;
  }
  const std::vector<Report> reports =
      world_.all_gather(Report{checksum, edited_, state_loaded_, layout_changed_});
  const Ranks editors = ranks_with(reports, &Report::edited);
  const Ranks loaders = ranks_with(reports, &Report::state_loaded);

  // Before the first step, the ranks that loaded nothing hold only the initial weights.
  const bool follows_rank_0 = at_start && broadcasts_;
  const bool editors_agree = std::ranges::all_of(reports, [&](const Report& report) {
    return !report.edited || report.checksum == reports[0].checksum;
  });
  Repairs repairs;
  if (!editors.all && (shares_model_ || (follows_rank_0 && editors.lowest == 0 && editors_agree)))
    repairs.weights_from = editors.lowest;
  if (follows_rank_0 && loaders.lowest == 0 && !loaders.all) repairs.state_from = 0;
  if (shares_model_ && (!keeps_history_ || !loaders.all)) repairs.state_from = loaders.lowest;
  repairs.rebuild = ranks_with(reports, &Report::layout_changed).lowest.has_value();
  repairs.reset = editors.all || loaders.all || (editors.lowest && (at_start || needs_repair()));

  if (!editors.all && !repairs.weights_from && (broadcasts_ || !at_start)) warn_of_unmatched_edit();
  if (!at_start && (repairs.rebuild || repairs.reset)) count_restart();
  edited_ = state_loaded_ = layout_changed_ = false;
  unreported_edit_.reset();
  return repairs;
}

void EditTracker::accept_weights() {
  edited_ = false;
  unreported_edit_.reset();
  if (start_checksum_) start_checksum_ = checksum_();
}

void EditTracker::record_step(const StepResult& result) {
  steps_ = result.step;
  start_checksum_.reset();
  repeats_ = writes_ == 0 ? 0 : writes_ == last_writes_ ? repeats_ + 1 : 1;
  last_writes_ = std::exchange(writes_, 0);
}

StepResult EditTracker::join(const std::function<StepResult()>& join_optimizer) {
  if (barrier_) barrier_->leave();
  StepResult result = join_optimizer();
  if (barrier_) barrier_->reopen();
  steps_ = result.step;
  start_checksum_.reset();
  return result;
}

void EditTracker::resume(std::int64_t steps, const History& history) {
  steps_ = steps;
  start_checksum_ = steps == 0 ? std::optional(checksum_()) : std::nullopt;
  writes_ = history[0];
  last_writes_ = history[1];
  repeats_ = history[2];
  restarts_.clear();
}

void EditTracker::warn_of_unmatched_edit() {
  const std::optional<std::int64_t> step = std::exchange(unreported_edit_, std::nullopt);
  if (!step || !std::has_single_bit(++unmatched_edits_)) return;
  warnings_.push_back(
      fmt::format("weights were loaded or edited on rank {0} before step {1}, but not on all "
                  "ranks, so training combines them with the other ranks' weights; to give them "
                  "to all, call broadcast_parameters({0}) on every rank right after loading",
                  world_.rank(), *step + 1));
}

void EditTracker::count_restart() {
  // Its momentum takes many periods to build up, so even one restart is worth a warning.
  if (has_outer_optimizer_ && !std::exchange(warned_of_restarts_, true)) {
    warnings_.push_back(fmt::format(
        "the outer optimizer lost its momentum before step {}, because weights or optimizer state "
        "were loaded or edited, or requires_grad changed; if that recurs, it slows training down. "
        "To evaluate other weights, such as an EMA, swap them in inside averaged()",
        steps_ + 1));
  }
  constexpr std::size_t too_many = 4;
  constexpr std::int64_t window = 100;
  std::erase_if(restarts_, [&](std::int64_t step) { return step <= steps_ - window; });
  if (restarts_.empty() || restarts_.back() != steps_) restarts_.push_back(steps_);
  if (restarts_.size() < too_many || std::exchange(warned_of_restarts_, true)) return;
  warnings_.push_back(fmt::format(
      "the gossip was reinitialised {} times in {} steps, because requires_grad changed or the "
      "weights were loaded or moved; each time all ranks wait and send uncompressed weights. To "
      "skip a parameter in some steps, set its grad to None instead of freezing it",
      restarts_.size(), steps_ - restarts_.front() + 1));
}

}  // namespace gossip
