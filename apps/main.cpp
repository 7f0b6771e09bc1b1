#include "commands/command_line.hpp"
#include "commands/compat.hpp"
#include "system/fault_tolerance.hpp"
#include "system/job.hpp"

int main(int argc, char** argv) {
  using namespace gossip::app;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  restrict_mpi_if_asked(arguments);
  return Job::main("gossip", [&](Job& job) {
    if (!runs_workers(arguments) && is_nonzero_rank()) return;
    // The flags give the timeout for starting MPI, so they are parsed first. A parse error is held
    // back until MPI is up, so that the ranks can agree on it and print it once.
    Invocation invocation;
    std::exception_ptr parse_error;
    try {
      invocation = parse_command_line(arguments);
    } catch (const std::exception&) {
      parse_error = std::current_exception();
    }
    if (runs_workers(arguments)) {
      const Settings& settings = invocation.settings;
      if (settings.continues_on_failure()) configure_failure_detector(settings.failure_timeout);
      job.join_ranks(settings.timeout);
    }
    job.propagate_errors([&] {
      if (parse_error) std::rethrow_exception(parse_error);
    });
    job.require_agreement({{"the command", invocation.command_name}});
    job.print(invocation.text);
    if (invocation.run != nullptr) invocation.run(job, invocation.settings);
  });
}
