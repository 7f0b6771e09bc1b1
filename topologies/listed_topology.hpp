#pragma once

#include "topologies/families.hpp"

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace gossip::topologies {

struct Arc {
  int from = 0;
  int to = 0;
  double weight = 0;
};

using Phase = std::vector<Arc>;
using Links = std::vector<std::pair<int, int>>;

struct Listed {
  std::string name;
  int workers = 1;
  std::vector<Phase> phases{};
  bool weighted = false;
  std::vector<std::string> notes{};
  /// For a family that takes a number of peers: that number, and how to build it for another.
  int peers = 0;
  std::function<Built(int peers)> rebuild{};
};

/// A periodic topology from the arcs of each phase. Loops are dropped, and a repeated arc counts
/// once. Whether it is undirected or regular is read from the arcs.
Built listed_topology(Listed listed);

/// A static topology with an arc each way for every link.
Built undirected_graph(std::string name, int workers, const Links& links);

/// Throws an InputError if that many arcs are too many to list.
void require_listable(const Spec& spec, double arcs);

}  // namespace gossip::topologies
