#include "commands/commands.hpp"

#include "settings/setting_table.hpp"
#include "training/check_settings.hpp"
#include "training/cluster_model.hpp"
#include "training/injected_failures.hpp"

namespace gossip::app {

void set_up(Job& job, Settings& settings, Command command, const std::function<void()>& load) {
  job.set_timeout(settings.timeout);
  job.require_agreement(shared_settings(settings, command));
  job.propagate_errors([&] {
    settings.workers = job.count_workers(settings.workers, default_workers(command));
    check_settings(settings, command);
    if (!job.is_simulated() && ClusterModel(settings).has_link()) {
      throw InputError("--link models the simulator's network; drop it, or run without a launcher");
    }
    if (!job.is_simulated() && !injected_failures(settings).empty()) {
      throw InputError(
          "--fail and --fail-rate stop simulated workers; pass --fail none --fail-rate 0, or run "
          "without a launcher");
    }
    choose_device(settings.device, 0);
    load();
  });
}

void run_workers(Job& job, const Settings& settings, Command command,
                 const std::function<void(Communicator&, RunFolder&)>& body) {
  RunFolder folder(settings, command);
  job.continues_on_failure = settings.continues_on_failure();
  folder.record_failure_of([&] {
    job.run(
        static_cast<int>(*settings.workers), [&](Communicator world) { body(world, folder); },
        ClusterModel(settings).network(), injected_failures(settings));
  });
}

}  // namespace gossip::app
