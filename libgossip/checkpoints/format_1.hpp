#pragma once

#include "libgossip/checkpoints/rank_file.hpp"
#include "libgossip/plan.hpp"

namespace gossip {

/// Reads a rank's file of format 1, which release 0.1 wrote, as if it had the current format.
/// `plan` is the one with which the rank resumes.
std::unique_ptr<RankReader> read_format_1(const std::filesystem::path& path, const Plan& plan);

}  // namespace gossip
