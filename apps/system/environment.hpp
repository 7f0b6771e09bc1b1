#pragma once

#include <string>
#include <vector>

// What this process can tell about itself and its surroundings.
namespace gossip::app {

/// Returns the path of the running executable.
std::string this_program();
/// Returns the cores that this process may run on.
std::vector<int> usable_cores();
/// Returns the value of an environment variable, or an empty string if it is not set.
std::string from_environment(const char* name);

/// Returns 16 hexadecimal digits that tell this job from others.
std::string random_id();

}  // namespace gossip::app
