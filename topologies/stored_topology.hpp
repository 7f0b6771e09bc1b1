#pragma once

#include "topologies/built_in.hpp"

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace gossip::topologies {

/// A directed edge.
struct Arc {
  int from = 0;
  int to = 0;
  double weight = 0;
};

/// The edges of one round of a period.
using Phase = std::vector<Arc>;
/// A list of undirected edges.
using Links = std::vector<std::pair<int, int>>;

/// A graph whose edges are stored in memory, and not computed on demand.
struct StoredGraph {
  std::string name;
  int workers = 1;
  std::vector<Phase> phases{};
  bool weighted = false;
  std::vector<std::string> notes{};
  /// If the number of peers is adjustable, these give it and build the graph for another number.
  int peers = 0;
  std::function<TopologyPtr(int peers)> rebuild{};
};

/// Builds a periodic topology from the arcs of each phase. Self-loops are dropped, and a repeated
/// arc counts once. The traits `undirected` and `regular` are derived from the arcs.
TopologyPtr stored_topology(StoredGraph graph);

/// Builds a static topology with an arc in each direction for every link.
TopologyPtr undirected_graph(std::string name, int workers, const Links& links);

/// The most arcs that a period may have.
inline constexpr std::int64_t max_arcs = 1 << 22;

/// Throws an InputError if that many arcs are too many to store.
void require_storable(const Spec& spec, double arcs);

}  // namespace gossip::topologies
