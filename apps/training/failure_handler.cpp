#include "training/failure_handler.hpp"

#include <algorithm>
#include <numeric>

namespace gossip::app {

FailureHandler::FailureHandler(Communicator& world, LocalTrainer& trainer, MetricsLogger& logger,
                               RunState& run_state)
    : world_(world),
      trainer_(trainer),
      logger_(logger),
      run_state_(run_state),
      members_(world.size()) {
  std::iota(members_.begin(), members_.end(), 0);
}

void FailureHandler::run_collective(const std::function<void()>& work) {
  world_.retry_on_failure([&] {
    if (has_lost_workers()) adapt();
    work();
  });
}

void FailureHandler::adapt_if_needed() {
  if (has_lost_workers()) run_collective([] {});
}

void FailureHandler::record_new_plan(const ResolvedOptions& resolved) {
  Json& record = run_state_.failures.back();
  record["topology"] = or_null(resolved.topology);
  record["consensus_stepsize"] = or_null(resolved.consensus_stepsize);
}

void FailureHandler::adapt() {
  trainer_.reshard();
  logger_.recover(trainer_.position(), run_state_.evaluated_step);
  record_failure();
}

// A second failure may keep some workers from recording the first, so a step has one record.
void FailureHandler::record_failure() {
  const std::int64_t step = trainer_.position().step;
  if (std::exchange(last_failure_step_, step) != step) {
    run_state_.failures.push_back({{"step", step},
                                   {"workers", 0},
                                   {"ranks", Json::array()},
                                   {"topology", nullptr},
                                   {"consensus_stepsize", nullptr}});
  }
  Json& record = run_state_.failures.back();
  record["workers"] = world_.size();
  std::erase_if(members_, [&](int rank) {
    if (world_.current_rank(rank)) return false;
    record["ranks"].push_back(rank);
    return true;
  });
}

}  // namespace gossip::app
