#pragma once

#include <gossip/topology.hpp>

#include <memory>
#include <string>
#include <vector>

namespace gossip {

/// A directed edge. `weight` is the fraction of the sender's value that it carries.
struct DirectedEdge {
  int from = 0;
  int to = 0;
  double weight = 0;
};

/// Builds a topology that repeats these rounds. With `weighted`, the mixing rule "auto" uses the
/// edges' own weights. Self-loops are dropped, since a sender keeps what it does not send.
///
/// The topology's name is `label`, a colon and a checksum of the edges, so ranks that pass
/// different graphs disagree on it. Throws an InputError if there is no round, if an edge is out of
/// range or repeated, if there are over 2^22 edges, or if some worker can never reach another.
std::shared_ptr<const Topology> topology_from_edges(const std::string& label, int workers,
                                                    std::vector<std::vector<DirectedEdge>> rounds,
                                                    bool weighted);

/// Returns `adjust_peers(topology, peers)`. Throws an InputError if the topology is built for
/// another number of workers.
std::shared_ptr<const Topology> fit_topology(std::shared_ptr<const Topology> topology, int workers,
                                             std::optional<int> peers);

}  // namespace gossip
