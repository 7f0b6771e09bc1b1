#include "training/training_loop.hpp"

#include "records/summary.hpp"
#include "records/throughput.hpp"
#include "records/timeline.hpp"
#include "system/job.hpp"
#include "system/stop_signals.hpp"
#include "training/checkpoint_schedule.hpp"
#include "training/checkpointer.hpp"
#include "training/drift.hpp"
#include "training/evaluation.hpp"
#include "training/failure_handler.hpp"
#include "training/optimum_tracker.hpp"
#include "training/result_writer.hpp"

#include <gossip/gossip.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip::app {
namespace {

/// One worker's training loop. Workers step without a global barrier from one synchronization point
/// to the next, where they evaluate, save a checkpoint, change their peers or stop.
///
/// Whatever is inside `collective` may run again after a failure, so it changes the run's state
/// only once that call has returned.
class TrainingLoop {
 public:
  TrainingLoop(Communicator& world, const Settings& settings, const DataSplits& splits,
               RunFolder& folder)
      : world_(world), settings_(settings), splits_(splits), folder_(folder) {}

  void run() {
    print_header();
    optimum_.find(failures_, logger_);
    logger_.restart_progress(position_);
    collective([this] { world_.barrier(); });
    std::uint32_t raised = evaluation_is_due() ? evaluate_now() : 0;
    while (!cursor_.is_finished() && has_enough_workers() &&
           (raised & (flags::diverged | flags::signalled)) == 0) {
      if (const auto peers = peers_.at(position_.epoch()))
        collective([&] { optimizer_.set_peers(*peers); });
      const std::int64_t saving_step = checkpoints_.next_step(position_);
      raised = run_to(std::min(saving_step, next_sync_step()));
      const bool saves = (position_.step == saving_step && !checkpoints_.is_off()) || raised != 0;
      if (saves || evaluation_is_due()) raised = synchronize(raised, saves);
    }
    const bool saves = !(cursor_.is_finished() && checkpoints_.is_off());
    if (saves && (raised & flags::diverged) == 0) raised |= save();
    finish((raised & flags::diverged) != 0 ? "diverged"
           : cursor_.is_finished()         ? "done"
           : has_enough_workers()          ? "stopped"
                                           : "lost");
  }

 private:
  void collective(const std::function<void()>& work) { failures_.run_collective(work); }
  [[nodiscard]] bool has_enough_workers() const { return world_.size() >= settings_.min_workers; }

  void print_header() {
    logger_.print(fmt::format("{} on {}: {} steps into {}\n{}", settings_.model, settings_.data,
                              position_.total_steps, folder_.path().string(),
                              optimizer_.describe()));
    for (const ResolvedOptions& later : std::span(resolved_).subspan(1)) {
      for (const std::string& warning : later.warnings) {
        if (std::ranges::count(resolved_[0].warnings, warning) > 0) continue;
        logger_.print(fmt::format("warning, with {} peers: {}", later.peers, warning));
      }
    }
    for (const std::string& note : splits_.notes) logger_.print(note);
    if (!resolved_[0].outer_optimizer.empty()) print_outer_notes();
    if (trainer_.has_virtual_clock()) logger_.print("all seconds are simulated");
  }

  void print_outer_notes() {
    if (settings_.local_steps == 1) {
      logger_.print(
          "the outer optimizer steps after every step; set its period with --local-steps");
    } else if (const std::int64_t rest = position_.total_steps % settings_.local_steps; rest > 0) {
      logger_.print(fmt::format(
          "the run ends in step {} of an outer period; make --steps a multiple of --local-steps to "
          "end with a full outer step",
          rest));
    }
  }

  /// Returns the next step after which all workers must synchronize, to evaluate or to change
  /// peers.
  [[nodiscard]] std::int64_t next_sync_step() const {
    const std::int64_t last_epoch =
        (position_.total_steps + position_.shift) / position_.steps_per_epoch;
    std::int64_t step = settings_.eval_every.next_step(position_);
    for (const PeerSchedule::Change& change : peers_.changes()) {
      if (change.epoch > position_.epoch() && change.epoch <= last_epoch)
        step = std::min(step, position_.start_of_epoch(change.epoch));
    }
    return step;
  }

  /// Steps until `sync_step`, or until a worker raises a flag or fails, and returns the raised
  /// flags. All workers stop after the same step.
  std::uint32_t run_to(std::int64_t sync_step) {
    std::uint32_t raised = 0;
    const int workers = world_.size();  // Fewer workers take more steps to the end of an epoch.
    while (position_.step < sync_step && raised == 0 && world_.size() == workers &&
           has_enough_workers())
      raised = advance(sync_step);
    if (asynchronous()) {
      raised |= join();
      if (raised != 0) {
        const std::int64_t furthest = world_.all_reduce(position_.step, Reduction::max);
        while (position_.step < furthest) raised |= advance(sync_step);
        raised |= join();
      }
    }
    if (is_logged()) record_steps();
    if (asynchronous()) logger_.flush();
    checkpointer_.trace().flush();
    return raised;
  }

  std::uint32_t advance(std::int64_t sync_step) {
    if (stop_signals_received() > 0) optimizer_.raise(flags::signalled);
    if (world_.rank() == 0 && checkpoints_.timer_has_expired())
      optimizer_.raise(flags::checkpoint_due);
    const double start = world_.now();
    const Position before = position_;
    const auto [stats, result] = trainer_.step();
    logger_.add(stats, position_);
    failures_.adapt_if_needed();
    const double seconds = world_.now() - start;
    run_state_.seconds += seconds;
    timeline_.add({"compute", start,
                   start + stats.data_seconds + stats.forward_seconds + stats.backward_seconds});
    throughput_.add(stats.score.samples, seconds);
    if (checkpointer_.sgp_log())
      checkpointer_.sgp_log()->add_step(stats, before, cursor_.is_between_epochs());
    checkpointer_.trace().record(position_.step, trainer_.model());
    if (!asynchronous()) checkpointer_.trace().flush();
    if (is_logged() && position_.step < sync_step) record_steps();
    check_step(stats.score, result);
    return result.flags;
  }

  /// Raises the flag if a step shows divergence, and keeps its warning for the next
  /// synchronization.
  void check_step(const Score& score, const StepResult& result) {
    const bool has_bad_gradient = result.non_finite && !settings_.skip_non_finite;
    if (divergence_.check(score, position_.step) || has_bad_gradient)
      optimizer_.raise(flags::diverged);
    if (has_bad_gradient) divergence_.record_non_finite("the gradient", position_.step);
    if (!result.failed_ranks.empty()) {
      failures_.record_new_plan(optimizer_.resolved_options());
      for (const std::string& warning : result.warnings) run_state_.warn(world_, warning);
    } else if (!has_bad_gradient && !result.warnings.empty() && unshared_warning_.empty()) {
      unshared_warning_ = result.warnings.front();
    }
  }

  /// Collective. Many workers may have the same problem, so only the lowest rank's is reported.
  void share_warning() {
    std::string warning;
    collective([&] {
      warning = unshared_warning_;
      const int none = world_.size();
      const int first = world_.all_reduce(warning.empty() ? none : world_.rank(), Reduction::min);
      if (first != none) world_.broadcast(warning, first);
    });
    unshared_warning_.clear();
    if (!warning.empty()) run_state_.warn(world_, warning);
  }

  /// Saves a checkpoint. Returns `flags::diverged` if the state is not finite, and otherwise 0.
  std::uint32_t save() {
    if (checkpointer_.is_saved()) return 0;
    try {
      collective([this] { checkpointer_.save(); });
      checkpointer_.mark_as_saved();
      return 0;
    } catch (const NonFiniteError&) {
      divergence_.record_non_finite("the model or the optimizer's state", position_.step);
      return flags::diverged;
    }
  }

  std::uint32_t join() {
    const double start = world_.now();
    const StepResult result = optimizer_.join();
    const double seconds = world_.now() - start;
    logger_.add({.waiting_seconds = seconds, .bits_sent = result.bits_sent}, position_);
    run_state_.seconds += seconds;
    return result.flags;
  }

  /// Collective. Evaluates and saves if they are due, and returns all flags that have been raised.
  std::uint32_t synchronize(std::uint32_t raised, bool saves) {
    raised |= optimizer_.collect_flags();
    share_warning();
    bool has_diverged = false;
    collective([&] { has_diverged = divergence_.confirm(world_); });
    if (!has_diverged) raised &= ~flags::diverged;
    // After a signal there may be no time to evaluate, so that is left to the resumed job.
    const bool stops = (raised & flags::signalled) != 0 && !cursor_.is_finished();
    if (stops || (raised & flags::diverged) != 0) return raised;
    if (evaluation_is_due()) raised |= evaluate_now();
    if ((raised & flags::diverged) == 0 && (saves || (raised & flags::checkpoint_due) != 0)) {
      raised |= save();
      checkpoints_.restart_timer();
    }
    return raised;
  }

  [[nodiscard]] bool asynchronous() const { return resolved_.front().asynchronous; }

  [[nodiscard]] bool is_logged() const {
    return position_.step % settings_.log_every == 0 || cursor_.is_between_epochs() ||
           cursor_.is_finished();
  }
  void record_steps() { logger_.record_steps(position_, optimizer_.lr(), run_state_.seconds); }

  [[nodiscard]] bool evaluation_is_due() const {
    return cursor_.is_finished() ||
           (position_.step > run_state_.evaluated_step && settings_.eval_every.is_due(position_));
  }

  /// Returns the metric by which an evaluation is the best so far, if it is.
  [[nodiscard]] std::optional<double> new_best_metric(const Evaluation& evaluation) const {
    const Score score = evaluation.validation.value_or(evaluation.test.average_model);
    const double metric = task_.classifies() && !task_.is_text() ? score.top1() : -score.loss();
    const bool is_best = std::isfinite(score.loss()) && run_state_.best_metric < metric;
    return is_best ? std::optional(metric) : std::nullopt;
  }

  [[nodiscard]] std::string model_as_file() const {
    const Model& model = trainer_.model();
    std::vector<Parameter> tensors = model.parameters();
    for (const Parameter& buffer : model.buffers()) tensors.push_back(buffer);
    return to_safetensors(tensors, task_.metadata(), model.stream());
  }

  /// Returns `flags::diverged` if the test loss shows divergence, and otherwise 0.
  std::uint32_t evaluate_now() {
    const bool is_new = run_state_.evaluated_step != position_.step;
    const bool may_write_models = world_.rank() == 0 || settings_.continues_on_failure();
    std::string file;
    const auto keep_average = [&](const Evaluation& evaluation) {
      if (may_write_models && (new_best_metric(evaluation) || cursor_.is_finished()))
        file = model_as_file();
    };
    record_steps();
    collective([&] {
      evaluation_ = evaluate(world_, optimizer_, trainer_.model(), splits_,
                             settings_.evaluate_train, keep_average);
      evaluation_.optimum = optimum_.optimum();
      if (is_new) logger_.record_evaluation(position_, evaluation_);
    });
    run_state_.evaluated_step = position_.step;
    if (cursor_.is_finished()) model_file_ = file;
    if (const std::optional<double> metric = new_best_metric(evaluation_)) {
      std::tie(run_state_.best_metric, run_state_.best_step) = std::pair(metric, position_.step);
      checkpointer_.hold_best(std::move(file));
    }
    if (is_new && checkpointer_.sgp_log())
      checkpointer_.sgp_log()->add_validation(evaluation_.test.own_model, position_);
    warn_of_drift();
    optimum_.check(evaluation_, position_.step);
    // Otherwise waiting for rank 0's writes would count as training.
    collective([this] { world_.barrier(); });
    // Batch-norm statistics lag, so a healthy model's test loss may be huge early in training.
    const Score& score = evaluation_.test.average_model;
    const bool may_lag = !trainer_.model().buffers().empty() && std::isfinite(score.loss());
    return !may_lag && divergence_.check(score, position_.step) ? flags::diverged : 0;
  }

  /// Collective. Warns, once per run, if the workers' models have drifted apart.
  void warn_of_drift() {
    const Scores& test = evaluation_.test;
    double mean_own_loss = 0;
    collective([&] { mean_own_loss = world_.all_reduce(test.own_model.loss()) / world_.size(); });
    const auto warning = check_drift(test.average_model.loss(), mean_own_loss, position_.step,
                                     settings_, optimizer_.resolved_options());
    if (warning && !run_state_.has_warned(drift_warning_start)) run_state_.warn(world_, *warning);
  }

  void finish(std::string_view status) {
    const bool is_resumable = status == "stopped" || status == "lost";
    if (!is_resumable) record_steps();
    std::string error;
    collective([&] {
      checkpointer_.trace().flush();
      logger_.flush();
      if (status == "diverged") error = divergence_.explain(world_, optimizer_.resolved_options());
      if (status == "lost") {
        error = fmt::format(
            "only {} workers are left, and --min-workers is {}; pass --resume to continue from the "
            "checkpoint of step {} with more",
            world_.size(), settings_.min_workers, position_.step);
      }
      timeline_.write();
      results_.write({status, error, is_resumable, evaluation_, model_file_});
    });
    folder_.mark_as_finished();
    if (status == "diverged") throw Diverged(error);
    if (status == "lost") throw TooFewWorkers(error);
    if (status == "done") return;
    throw Exit(
        exit_stopped,
        fmt::format(
            "stopped on a signal, with a checkpoint of step {}; pass --resume to continue from it",
            position_.step));
  }

  Communicator& world_;
  const Settings& settings_;
  const DataSplits& splits_;
  const Task& task_ = splits_.task();
  RunFolder& folder_;
  const PeerSchedule peers_{settings_.peers};
  CheckpointSchedule checkpoints_{settings_.checkpoint_every};
  LocalTrainer trainer_{world_, settings_, splits_};
  Optimizer& optimizer_ = trainer_.optimizer();
  DivergenceDetector& divergence_ = trainer_.divergence();
  const DataCursor& cursor_ = trainer_.cursor();
  const Position& position_ = cursor_.position();
  std::vector<ResolvedOptions> resolved_ = prepare_schedule(optimizer_, peers_);
  MetricsLogger logger_{world_,    folder_,        task_,
                        position_, asynchronous(), settings_.continues_on_failure()};
  // This changes the run's folder, so it comes after every member that can reject the settings.
  Checkpointer checkpointer_{world_, settings_, splits_, folder_, trainer_, logger_};
  RunState& run_state_ = checkpointer_.run_state();
  FailureHandler failures_{world_, trainer_, logger_, run_state_};
  OptimumTracker optimum_{world_, splits_, run_state_};
  ThroughputMeter throughput_{
      std::min(settings_.untimed_steps, (position_.total_steps - position_.step) / 2)};
  Timeline timeline_{world_, settings_.timeline};
  ResultWriter results_{world_,  settings_,     task_,       folder_,  trainer_,
                        logger_, checkpointer_, throughput_, resolved_};
  Evaluation evaluation_;
  std::string model_file_;
  std::string unshared_warning_;
};

}  // namespace

void train_worker(Communicator& world, const Settings& settings, const DataSplits& splits,
                  RunFolder& folder) {
  std::optional<TrainingLoop> loop;
  world.retry_on_failure([&, workers = world.size()] {
    // The folder may be half claimed, and nothing has been trained that a restart would lose.
    if (world.size() < workers)
      throw PeerError("a worker failed while the job was starting; start it again",
                      Error::Scope::all_workers);
    loop.emplace(world, settings, splits, folder);
  });
  if (loop) loop->run();
}

}  // namespace gossip::app
