#pragma once

#include <gossip/catalogue.hpp>
#include <gossip/random.hpp>

#include <functional>
#include <span>
#include <vector>

namespace gossip::app {

/// Deals labelled samples to workers for good. In the result, positions w, w + n, w + 2n, ... are
/// worker w's shard, so the shards' sizes differ by one at most.
using Partition = std::function<std::vector<std::size_t>(std::span<const int> labels, int workers,
                                                         Random random)>;

/// Empty for "iid", under which shards change with every epoch.
Partition read_partition(std::string_view spec);

std::vector<Listing> known_partitions();

}  // namespace gossip::app
