#pragma once

#include "commands/commands.hpp"

#include <string>
#include <vector>

namespace gossip::app {

/// A text to print, and then perhaps a command to run with its settings.
struct Invocation {
  std::string command_name;
  CommandBody* run = nullptr;
  Settings settings{};
  std::string text{};
};

/// Returns true if the command needs all ranks, and therefore MPI.
bool runs_workers(const std::vector<std::string>& arguments);

/// Flags win over the `--config` file, which wins over the defaults.
Invocation parse_command_line(const std::vector<std::string>& arguments);

/// The same for `gossip train`, with values by key that the flags and the file win over.
Invocation parse_train(const std::map<std::string, std::string>& base,
                       const std::vector<std::string>& flags);

}  // namespace gossip::app
