#pragma once

#include "report/table.hpp"

namespace gossip::app {

/// Writes data.json and the script that draws it into `folder`, and runs that script. Returns what
/// to tell the user; without Python or matplotlib, that is how to get them.
std::string draw_figures(const Comparison& comparison, const Table& table,
                         const std::filesystem::path& folder, const std::string& python);

}  // namespace gossip::app
