#include "training/checkpointer.hpp"

#include "settings/setting_table.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip::app {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SolvedOptimum, weight_decay, value, error_bound)

namespace {

constexpr const char* state_key = "gossip train";
constexpr const char* carried_key = "carried state";
constexpr const char* loss_scaler_key = "loss scaler";
constexpr const char* sgp_log_key = "sgp log";

/// Returns the settings in the form in which they read back from a checkpoint.
Json settings_as_json(const Settings& settings) {
  const Settings stored = portable(settings);
  Json texts;
  for (const Setting& setting : settings_of(Command::train))
    texts[setting.key] = setting.text(stored);
  return Json::parse(to_text(texts, -1));
}

/// Returns a warning for each setting that has changed since the checkpoint. Throws an InputError
/// if a setting must not change.
std::vector<std::string> check_changed_settings(const Json& saved, const Json& now,
                                                std::int64_t step) {
  std::vector<std::string> notes;
  for (const Setting& setting : settings_of(Command::train)) {
    const std::string is = now.at(setting.key);
    const std::string was = saved.value(setting.key, setting.text(Settings()));
    if (is == was || setting.on_resume == OnResume::free) continue;
    if (setting.on_resume == OnResume::fixed) {
      throw InputError(
          fmt::format("--{} is '{}', but the checkpoint's run has '{}'; use that value, or give "
                      "another folder with --out",
                      setting.key, is, was));
    }
    notes.push_back(
        fmt::format("--{} changed from '{}' to '{}' after step {}", setting.key, was, is, step));
  }
  return notes;
}

}  // namespace

Checkpointer::Checkpointer(Communicator& world, const Settings& settings, const DataSplits& splits,
                           RunFolder& folder, LocalTrainer& trainer, MetricsLogger& logger)
    : world_(world),
      settings_(settings),
      folder_(folder),
      trainer_(trainer),
      logger_(logger),
      data_fingerprint_(splits.fingerprint()) {
  folder_.reserve(world_);
  std::optional<LoadResult> restored;
  if (settings_.resume)
    restored = trainer_.optimizer().load(folder_.checkpoints(), trainer_.model().buffers());
  std::optional<std::uint64_t> metrics_bytes;
  std::uint64_t trace_bytes = 0;
  world_.propagate_errors([&] {
    if (!restored) return;
    if (!restored->shared.contains(state_key)) {
      throw InputError(
          fmt::format("'{}' was not saved by 'gossip train'; give another folder with --out",
                      restored->path.string()));
    }
    const Json saved = Json::parse(restored->shared.at(state_key));
    restore(*restored, saved);
    metrics_bytes = saved.at("metrics_bytes");
    if (saved.at("settings").at("trace-parameters") == settings_.trace_parameters)
      trace_bytes = saved.at("trace_bytes");
  });

  folder_.claim(world_, metrics_bytes);
  if (world_.rank() == 0 && folder_.metrics().size() < metrics_bytes) {
    run_state_.warn(
        world_, "metrics.jsonl is shorter than it was at the checkpoint, so records are missing");
  }
  trace_.emplace(world_, settings_.trace_parameters, trace_bytes);
  if (trace_bytes == 0) trace_->record(trainer_.position().step, trainer_.model());
  world_.propagate_errors([&] {
    if (!settings_.sgp_log.empty())
      sgp_log_.emplace(settings_, world_, restored ? restored->own[sgp_log_key] : "");
  });
  if (restored) return;
  for (const std::string& warning : splits.warnings) run_state_.warn(world_, warning);
  for (const std::string& note : trainer_.notes) run_state_.warn(world_, note);
}

void Checkpointer::restore(const LoadResult& restored, const Json& saved) {
  const std::vector<std::string> changes =
      check_changed_settings(saved.at("settings"), settings_as_json(settings_), restored.step);
  if (saved.at("data") != data_fingerprint_) {
    throw InputError(
        fmt::format("the data have {}, but the checkpoint's run had {}; give the same --data, or "
                    "another folder with --out",
                    data_fingerprint_, saved.at("data").get<std::string>()));
  }
  trainer_.cursor().restore(saved.at("course"));
  if (restored.own.contains(carried_key))
    trainer_.model().restore_carried_state(restored.own.at(carried_key));
  // If the number of workers has changed, all take rank 0's loss scale.
  const TrainerState::Values& scalers = restored.own.empty() ? restored.shared : restored.own;
  if (auto& scaler = trainer_.loss_scaler(); scaler && scalers.contains(loss_scaler_key))
    scaler->restore(Json::parse(scalers.at(loss_scaler_key)));
  trainer_.divergence().first_loss = saved.value("first_loss", 0.0);
  logger_.restore(saved.at("recorder"), trainer_.position());
  run_state_ = {.seconds = saved.at("seconds"),
                .earlier_bits = saved.at("all_bits"),
                .evaluated_step = saved.at("evaluated_step"),
                .best_metric = saved.at("best_merit").is_null()
                                   ? std::nullopt
                                   : std::optional<double>(saved.at("best_merit")),
                .best_step = saved.at("best_step"),
                .resumes = saved.at("resumes"),
                .failures = saved.value("failures", Json::array()),
                .warnings = saved.at("warnings")};
  if (saved.contains("optimum"))
    run_state_.solved_optimum = nlohmann::json(saved["optimum"]).get<SolvedOptimum>();
  run_state_.resumes.push_back(
      {{"step", restored.step}, {"workers", world_.size()}, {"exact", restored.exact}});
  if (restored.exact) last_saved_ = {restored.step, run_state_.evaluated_step};

  logger_.print(fmt::format("resuming from step {} of {}", restored.step, restored.path.string()));
  for (const std::string& warning : restored.warnings) run_state_.warn(world_, warning);
  for (const std::string& change : changes) run_state_.warn(world_, change);
}

void Checkpointer::save() {
  trace_->flush();
  Json state{{"settings", settings_as_json(settings_)},
             {"data", data_fingerprint_},
             {"course", trainer_.cursor().save()},
             {"first_loss", trainer_.divergence().first_loss},
             {"recorder", logger_.save()},
             {"seconds", world_.all_reduce(run_state_.seconds, Reduction::max)},
             {"all_bits", count_all_bits()},
             {"evaluated_step", run_state_.evaluated_step},
             {"best_merit", or_null(run_state_.best_metric)},
             {"best_step", run_state_.best_step},
             {"resumes", run_state_.resumes},
             {"failures", run_state_.failures},
             {"warnings", run_state_.warnings}};
  if (run_state_.solved_optimum) state["optimum"] = nlohmann::json(*run_state_.solved_optimum);
  TrainerState trainer_state{.own = {{carried_key, trainer_.model().carried_state()}},
                             .buffers = trainer_.model().buffers()};
  if (const auto& scaler = trainer_.loss_scaler()) {
    trainer_state.shared[loss_scaler_key] = trainer_state.own[loss_scaler_key] =
        to_text(scaler->save(), -1);
  }
  // The files that the checkpoint refers to must reach the disk before it does.
  world_.propagate_errors([&] {
    if (sgp_log_) trainer_state.own[sgp_log_key] = sgp_log_->save();
    if (world_.rank() != 0) return;
    write_best();
    folder_.metrics().sync();
    state["metrics_bytes"] = folder_.metrics().size();
    state["trace_bytes"] = trace_->sync();
  });
  trainer_state.shared[state_key] = to_text(state, -1);
  trainer_.optimizer().save(folder_.checkpoints(), trainer_state,
                            static_cast<int>(settings_.keep_checkpoints));
}

void Checkpointer::mark_as_saved() {
  last_saved_ = {trainer_.position().step, run_state_.evaluated_step};
  logger_.forget_shares();
  best_.clear();
}

std::uint64_t Checkpointer::count_all_bits() const {
  return run_state_.earlier_bits + logger_.bits_of_failed_workers() +
         world_.all_reduce(world_.bits_sent());
}

void Checkpointer::write_best() {
  if (!best_.empty()) folder_.write_best_model(std::exchange(best_, {}));
}

}  // namespace gossip::app
