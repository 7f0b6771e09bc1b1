#include "topologies/built_in.hpp"
#include "topologies/stored_topology.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

using namespace topologies;

Catalogue<TopologyMaker>::Entry entry(const char* name, const char* summary, Maker* maker) {
  return {{name, name, name, summary}, maker};
}

Catalogue<TopologyMaker>& catalogue() {
  static Catalogue<TopologyMaker> table(
      "topology",
      {
          entry("exponential", "time-varying; offsets 1, 2, 4, ..., or j(p+1)^i for p peers",
                exponential),
          entry("directed-exponential", "time-varying; offsets ±1, ±2, ±4, ...",
                directed_exponential),
          entry("bipartite-exponential", "time-varying; offsets ±1, ±3, ±5, ±9, ...; needs even n",
                bipartite_exponential),
          entry("directed-linear", "time-varying; offsets ±1, ±3, ±5, ...", directed_linear),
          entry("bipartite-linear", "directed-linear for an even number of workers",
                bipartite_linear),
          entry("ring", "both neighbours; with one peer, the directed ring", ring),
          entry("hypercube", "one dimension per round; needs 2^m workers", hypercube),
          entry("base", "Base-(p+1) graph; reaches the exact average in one period", base),
          {{"random-matching", "random-matching[:period=P]", "random-matching:period=6",
            "new random pairs in each round"},
           random_matching},
          {{"equitopo", "equitopo[:period=P]", "equitopo:period=6",
            "a new random offset in each round; mixes as fast for any n"},
           equitopo},
          entry("complete", "the fully connected graph", complete),
          entry("star", "worker 0 is connected to all others", star),
          entry("chain", "a path graph", chain),
          entry("tree", "a binary tree", tree),
          {{"grid", "grid[:ROWSxCOLUMNS]", "grid", "a 2D grid"}, grid},
          {{"torus", "torus[:ROWSxCOLUMNS]", "torus", "a grid that wraps around"}, torus},
          entry("static-exponential", "offsets 1, 2, 4, ... in every round", static_exponential),
          {{"expander", "expander[:loops]", "expander",
            "a ring with chords; needs a prime number of workers"},
           expander},
          {{"margulis", "margulis[:loops]", "margulis",
            "the Margulis-Gabber-Galil graph; needs m^2 workers"},
           margulis},
          entry("social", "the Southern women network; needs 32 workers", social),
          {{"random-regular", "random-regular:DEGREE", "random-regular:4",
            "a connected random graph with equal degrees"},
           random_regular},
          {{"erdos-renyi", "erdos-renyi:PROBABILITY", "erdos-renyi:0.3",
            "a connected random graph with independent edges"},
           erdos_renyi},
          {{"file", "file:PATH[:directed]", "", "an edge list; a line --- starts the next phase"},
           edge_list},
      },
      {
          {"one-peer-exponential", "use 'exponential' with one peer (--peers 1, the default)"},
          {"directed-ring", "use 'ring' with one peer (--peers 1)"},
          {"cycle", "use 'ring'"},
          {"fully-connected", "use 'complete'"},
          {"all-to-all", "use 'complete'"},
          {"mesh", "use 'grid' or 'torus' for a 2D mesh, or 'complete' for a full mesh"},
          {"line", "use 'chain'"},
          {"path", "use 'chain'"},
          {"binary-tree", "use 'tree'"},
      });
  return table;
}

}  // namespace

void topologies::refuse_workers(const Spec& spec, int workers, std::string_view needed,
                                std::string_view remedy) {
  throw InputError(
      fmt::format("topology '{}' needs {}, not {}; {}", spec.name(), needed, workers, remedy));
}

std::shared_ptr<const Topology> make_topology(std::string_view spec,
                                              const TopologyRequest& request) {
  if (request.workers < 1 || request.workers > max_workers) {
    throw InputError(
        fmt::format("workers must be from 1 to {}, not {}", max_workers, request.workers));
  }
  auto [maker, parts] = catalogue().look_up(spec);
  const LinkFailures failures = take_link_failures(parts, request.seed).value_or(LinkFailures());
  if (request.workers == 1) {
    // Whatever shape the spec asks for, a single worker has no edges.
    return adjust_peers(undirected_graph(parts.name(), 1, {}), request.peers);
  }
  std::shared_ptr<const Topology> topology = maker(parts, request);
  if (!topology) parts.fail("its maker returned nothing");
  if (failures.probability > 0 && !failures.period && parts.take("period"))
    parts.fail("it takes no period; to make the failures repeat, use :drop-period=N");
  parts.finish();
  if (topology->workers() != request.workers) {
    throw InputError(
        fmt::format("topology '{}' was built with {} workers, not {}; fix its registered maker",
                    spec, topology->workers(), request.workers));
  }
  return with_link_failures(adjust_peers(std::move(topology), request.peers), failures);
}

void register_topology(Listing listing, TopologyMaker maker) {
  catalogue().add({std::move(listing), std::move(maker)});
}

std::vector<Listing> known_topologies() { return catalogue().listings(); }

}  // namespace gossip
