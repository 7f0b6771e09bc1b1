#include "system/job.hpp"

#include "system/stop_signals.hpp"

#include <gossip/launcher.hpp>
#include <gossip/simulate.hpp>

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <thread>

namespace gossip::app {

RunOutcome outcome_of(const std::exception& error) {
  if (const auto* exit = dynamic_cast<const Exit*>(&error)) return {"stopped", exit->status};
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {"failed", exit_bad_input};
  if (dynamic_cast<const Diverged*>(&error) != nullptr) return {"diverged", exit_diverged};
  if (dynamic_cast<const PeerError*>(&error) != nullptr) return {"lost", exit_lost};
  return {"failed", exit_internal_error};
}

int exit_status_of(std::string_view summary_status) {
  constexpr std::array<RunOutcome, 4> outcomes{{{"done", exit_done},
                                                {"failed", exit_bad_input},
                                                {"diverged", exit_diverged},
                                                {"stopped", exit_stopped}}};
  const auto* const found = std::ranges::find(outcomes, summary_status, &RunOutcome::status);
  return found == outcomes.end() ? exit_lost : found->exit_status;
}

int Job::main(std::string_view name, const std::function<void(Job&)>& program) {
  // A closed pager or a file-size limit should fail the write, and not kill one rank.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  listen_for({SIGUSR1});  // Slurm's time-limit warning may arrive while MPI is starting.
  Job job;
  try {
    program(job);
    return exit_done;
  } catch (const std::bad_alloc&) {
    return job.report(name, Error("out of memory; use a smaller model or batch, or fewer workers"));
  } catch (const std::exception& error) {
    return job.report(name, error);
  }
}

void Job::join_ranks(double timeout) {
  constexpr double min_startup_seconds = 5;  // Even a healthy MPI takes a while to start.
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher || launcher->ranks == 1) return;
  const Communicator world = join_world(std::max(timeout, min_startup_seconds));
  if (world.size() > 1) world_ = world;
}

bool is_nonzero_rank() {
  const std::optional<Launcher> launcher = find_launcher();
  return launcher && launcher->rank > 0;
}

void refuse_launcher(const std::string& message) {
  const std::optional<Launcher> launcher = find_launcher();
  if (launcher && launcher->ranks != 1) throw InputError(message, Error::Scope::all_workers);
}

int Job::report(std::string_view name, const std::exception& error) {
  const int status = outcome_of(error).exit_status;
  const auto print_error = [&](const std::string& place) {
    std::fflush(stdout);
    const char* const kind = dynamic_cast<const Exit*>(&error) != nullptr ? "" : "error: ";
    if (*error.what() == 0) return;
    std::fputs(fmt::format("{}: {}{}{}\n", name, kind, place, error.what()).c_str(), stderr);
  };
  const auto* const known = dynamic_cast<const Error*>(&error);
  const bool is_shared = known != nullptr && known->scope() == Error::Scope::all_workers;
  if (!world_) {
    // If the ranks could not connect, rank 0 reports it. The others wait, so that srun does not
    // kill it before it has printed.
    const std::optional<Launcher> launcher = find_launcher();
    if (is_shared && launcher && launcher->name == "srun" && launcher->rank > 0) {
      std::this_thread::sleep_for(std::chrono::seconds(2));
    } else {
      print_error("");
    }
    return status;
  }
  if (is_shared) {
    if (world_->rank() == 0) print_error("");
    try {
      world_->barrier();  // A launcher kills all ranks as soon as one exits.
      return status;
    } catch (const PeerError&) {
      abort_job(status);
    }
  }
  const bool names_rank = dynamic_cast<const PeerError*>(&error) != nullptr;
  print_error(names_rank ? ""
                         : fmt::format("rank {} on host {}: ", world_->initial_rank(world_->rank()),
                                       world_->host(world_->rank())));
  // Leaving without a report lets the others treat this error as one more failed worker.
  if (continues_on_failure && status == exit_internal_error) std::_Exit(status);
  abort_job(status);
}

void Job::propagate_errors(const std::function<void()>& work) {
  if (!world_) return work();
  world_->propagate_errors(work);
}

void Job::require_agreement(const Communicator::NamedValues& values) {
  if (world_) world_->require_agreement(values);
}

void Job::print(std::string_view text) const {
  if (!is_root()) return;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

int Job::count_workers(std::optional<std::int64_t> requested, int fallback) const {
  if (!world_) return static_cast<int>(requested.value_or(fallback));
  if (requested && *requested != world_->size()) {
    throw InputError(
        fmt::format("--workers is {}, but the launcher started {} ranks; pass --workers auto, or "
                    "run without a launcher to simulate {}",
                    *requested, world_->size(), *requested));
  }
  return world_->size();
}

void Job::set_timeout(double seconds) {
  if (world_) world_->set_timeout(seconds);
}

void Job::run(int workers, const std::function<void(Communicator)>& body,
              const std::optional<Network>& network,
              const std::vector<SimulatedFailure>& failures) {
  if (world_) return body(*world_);
  simulate(workers, body, network, failures);
}

}  // namespace gossip::app
