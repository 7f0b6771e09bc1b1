#include "topologies/stored_topology.hpp"

#include <gossip/custom_topology.hpp>
#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip {
namespace {

/// Returns the arcs in a fixed order, so that the order of the edges does not change the checksum.
topologies::Phase sorted_arcs(std::vector<DirectedEdge> edges, int workers, bool weighted) {
  const auto ends = [](const DirectedEdge& edge) { return std::pair(edge.from, edge.to); };
  std::ranges::sort(edges, {}, ends);
  if (const auto twice = std::ranges::adjacent_find(edges, {}, ends); twice != edges.end()) {
    throw InputError(fmt::format("the edge from worker {} to {} is listed twice; list it once",
                                 twice->from, twice->to));
  }
  topologies::Phase arcs;
  for (const auto& [from, to, weight] : edges) {
    if (std::min(from, to) < 0 || std::max(from, to) >= workers) {
      throw InputError(fmt::format("there is an edge from worker {} to {}, but workers are 0 to {}",
                                   from, to, workers - 1));
    }
    if (from != to) arcs.push_back({from, to, weighted ? weight : 0});
  }
  return arcs;
}

}  // namespace

std::shared_ptr<const Topology> topology_from_edges(const std::string& label, int workers,
                                                    std::vector<std::vector<DirectedEdge>> rounds,
                                                    bool weighted) {
  if (workers < 1 || workers > max_workers || rounds.empty()) {
    throw InputError(
        fmt::format("a topology needs 1 to {} workers, and at least one round", max_workers));
  }
  std::int64_t count = 0;
  for (const std::vector<DirectedEdge>& edges : rounds) count += std::ssize(edges);
  if (count > topologies::max_arcs) {
    throw InputError(
        fmt::format("a topology may have {} edges in a period, not {}; use a sparser one, or a "
                    "built-in one such as 'complete'",
                    topologies::max_arcs, count));
  }
  std::vector<topologies::Phase> phases;
  Checksum checksum;
  for (std::vector<DirectedEdge>& edges : rounds) {
    phases.push_back(sorted_arcs(std::move(edges), workers, weighted));
    // The last digits of a computed weight may differ between machines.
    for (const auto& [from, to, weight] : phases.back())
      checksum.add(fmt::format("{} {} {},", from, to, static_cast<float>(weight)));
    checksum.add(std::string_view(";"));
  }
  auto topology = topologies::stored_topology({.name = label + ":" + checksum.text(),
                                               .workers = workers,
                                               .phases = std::move(phases),
                                               .weighted = weighted});
  if (const std::optional<UnreachablePair> pair = find_unreachable_pair(*topology)) {
    throw InputError(
        fmt::format("in topology '{}' no path leads from worker {} to {}, so the workers cannot "
                    "reach consensus; add edges",
                    label, pair->from, pair->to));
  }
  return topology;
}

std::shared_ptr<const Topology> fit_topology(std::shared_ptr<const Topology> topology, int workers,
                                             std::optional<int> peers) {
  if (topology->workers() != workers) {
    throw InputError(fmt::format("topology '{}' is built for {} workers, but there are {}",
                                 topology->name(), topology->workers(), workers));
  }
  return adjust_peers(std::move(topology), peers);
}

}  // namespace gossip
