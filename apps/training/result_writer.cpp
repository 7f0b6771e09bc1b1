#include "training/result_writer.hpp"

#include "data/catalogue.hpp"
#include "records/summary.hpp"

#include <gossip/launcher.hpp>

#include <fmt/format.h>

namespace gossip::app {

void ResultWriter::write(const EndOfRun& outcome) const {
  const std::uint64_t all_bits = checkpointer.count_all_bits();
  Json gathered;
  throughput.report(world, gathered);
  if (const auto& scaler = trainer.loss_scaler()) {
    gathered["loss_scales"] = world.all_gather(scaler->scale());
    gathered["skipped_steps"] = world.all_gather(scaler->skipped_steps());
  }
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    if (outcome.status == "done") folder.write_model(outcome.model_file);
    checkpointer.write_best();
    Json summary = summarise(outcome, all_bits);
    if (!outcome.error.empty()) summary["error"] = outcome.error;
    summary.update(gathered);
    if (const Json& speed = gathered["samples_per_second"];
        is_synthetic(settings.data) && !speed.is_null()) {
      logger.print(fmt::format("{:.1f} ± {:.1f} samples per second over all workers",
                               speed.get<double>(),
                               gathered["samples_per_second_error"].get<double>()));
    }
    if (settings.keep_at_end && !outcome.is_resumable)
      prune_checkpoints(folder.checkpoints(), static_cast<int>(*settings.keep_at_end));
    folder.write_summary(summary);
  });
}

Json ResultWriter::summarise(const EndOfRun& outcome, std::uint64_t all_bits) const {
  const Totals& totals = logger.totals();
  const RunState& run = checkpointer.run_state();
  Json summary{{"status", outcome.status},
               {"workers", world.size()},
               {"steps", trainer.position().step},
               {"epochs", trainer.position().epochs()},
               {"parameters", count_parameters(trainer.model())},
               {"bits_sent", totals.bits_sent},
               {"other_bits_sent", all_bits - totals.bits_sent},
               {"train_loss", totals.last_epoch.loss()},
               {"best_step", run.best_metric ? Json(run.best_step) : Json()},
               {"resumes", run.resumes},
               {"restarts", restart_count()},
               {"failures", run.failures}};
  add_scores(summary, task,
             outcome.status == "done" ? std::optional(outcome.evaluation) : std::nullopt);
  add_seconds(summary, totals.seconds, trainer.has_virtual_clock());
  add_provenance(summary, world, trainer.optimizer(), resolved);
  for (const std::string& warning : run.warnings) summary["warnings"].push_back(warning);
  return summary;
}

}  // namespace gossip::app
