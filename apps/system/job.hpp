#pragma once

#include <gossip/communicator.hpp>
#include <gossip/error.hpp>
#include <gossip/simulate.hpp>

#include <functional>
#include <optional>
#include <string_view>

namespace gossip::app {

/// The program's exit statuses.
constexpr int exit_done = 0;
constexpr int exit_internal_error = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_diverged = 3;
constexpr int exit_lost = 4;
constexpr int exit_stopped = 75;

/// All workers have stopped because the loss or the consensus error blew up.
class Diverged : public Error {
 public:
  explicit Diverged(const std::string& message) : Error(message, Scope::all_workers) {}
};

/// Ends the program with the given exit status. Its message is printed, but not as an error.
class Exit : public Error {
 public:
  explicit Exit(int exit_status, const std::string& message = "")
      : Error(message, Scope::all_workers), status(exit_status) {}

  int status;
};

/// How a run ended: the status in summary.json, and the program's exit status.
struct RunOutcome {
  const char* status;
  int exit_status;
};

RunOutcome outcome_of(const std::exception& error);
int exit_status_of(std::string_view summary_status);

/// This process's part in a job. Under a launcher it is one MPI rank; otherwise it simulates all
/// the workers.
class Job {
 public:
  /// Runs `program`, turns an exception into one message, and returns the exit status.
  static int main(std::string_view name, const std::function<void(Job&)>& program);

  /// Starts MPI if a launcher has started several ranks. Until then, this process acts alone.
  void join_ranks(double timeout = default_timeout);

  /// Collective among the processes. They work as the Communicator's functions of the same names
  /// do.
  void propagate_errors(const std::function<void()>& work);
  void require_agreement(const Communicator::NamedValues& values);

  /// Prints on rank 0 only, so that the text appears once.
  void print(std::string_view text) const;

  /// Returns the number of MPI ranks; in a simulation, `requested` or else `fallback`. Throws an
  /// InputError if `requested` differs from the number of ranks.
  [[nodiscard]] int count_workers(std::optional<std::int64_t> requested, int fallback = 1) const;
  /// Returns true on rank 0, and in a process that runs alone.
  [[nodiscard]] bool is_root() const { return !world_ || world_->rank() == 0; }
  [[nodiscard]] bool is_simulated() const { return !world_; }
  void set_timeout(double seconds);
  /// Runs `body` on this rank, or on simulated workers.
  void run(int workers, const std::function<void(Communicator)>& body,
           const std::optional<Network>& network = std::nullopt,
           const std::vector<SimulatedFailure>& failures = {});

  /// If true, an unexpected error on this rank, such as a fault of its GPU, ends only this rank.
  bool continues_on_failure = false;

 private:
  int report(std::string_view name, const std::exception& error);

  std::optional<Communicator> world_;
};

/// Returns true if a launcher has started this process as a rank other than 0. Such a process
/// leaves a command that needs no MPI to rank 0.
bool is_nonzero_rank();

/// Throws an InputError with `message` if a launcher has started several copies of this process.
/// Commands that start processes themselves call it.
void refuse_launcher(const std::string& message);

}  // namespace gossip::app
