#include "commands/command_line.hpp"
#include "commands/job.hpp"
#include "compat/compat.hpp"

int main(int argc, char** argv) {
  using namespace gossip::app;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  restrict_mpi_if_asked(arguments);
  return Job::main("gossip", [&](Job& job) {
    Invocation invocation;
    job.together([&] { invocation = parse_command_line(arguments); });
    job.require_agreement({{"the command", invocation.command_name}});
    job.print(invocation.text);
    if (invocation.run != nullptr) invocation.run(job, invocation.settings);
  });
}
