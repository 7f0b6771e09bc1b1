#include "training/run_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

namespace gossip::app {

void RunState::warn(const Communicator& world, const std::string& warning) {
  warnings.push_back(warning);
  if (world.rank() == 0) std::fputs(fmt::format("warning: {}\n", warning).c_str(), stderr);
}

bool RunState::has_warned(std::string_view start) const {
  return std::ranges::any_of(warnings,
                             [&](const std::string& text) { return text.starts_with(start); });
}

}  // namespace gossip::app
