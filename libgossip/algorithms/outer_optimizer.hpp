#pragma once

#include "libgossip/algorithms/algorithm.hpp"

namespace gossip {

/// Wraps the plan's algorithm in the plan's outer optimizer, for which the context's bucket is one
/// fragment. The result needs a call of `communicate` in every step.
std::unique_ptr<Algorithm> make_outer_optimizer(Context& context);

}  // namespace gossip
