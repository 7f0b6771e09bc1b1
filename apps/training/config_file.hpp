#pragma once

#include "training/setting_table.hpp"
#include "training/toml_file.hpp"

#include <string>

namespace gossip::app {

/// An InputError names the entry's line.
void apply(const TomlEntry& entry, const std::vector<Setting>& table, Settings& settings);

/// Sets what a TOML file gives. Its keys are the command's flags, with dashes or underscores.
void read_config(const std::string& path, Command command, Settings& settings);

/// Every setting of the command, as TOML that `read_config` reads back exactly.
std::string to_config(const Settings& settings, Command command);

}  // namespace gossip::app
