#pragma once

#include "commands/command_line.hpp"

namespace gossip::app {

/// The words after `gossip compat`, as an invocation of `gossip train`.
Invocation parse_compat(const std::vector<std::string>& words);

/// Before MPI starts: acts on `--network_interface_type ethernet`, if the command line has it.
void restrict_mpi_if_asked(const std::vector<std::string>& arguments);

}  // namespace gossip::app
