#include "topologies/stored_topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <tuple>

namespace gossip::topologies {
namespace {

/// The arcs of one phase, sorted by sender so that binary search finds a worker's arcs.
class Adjacency {
 public:
  explicit Adjacency(Phase arcs) : arcs_(std::move(arcs)) {
    std::erase_if(arcs_, [](const Arc& arc) { return arc.from == arc.to; });
    std::stable_sort(arcs_.begin(), arcs_.end(), [](const Arc& a, const Arc& b) {
      return std::tie(a.from, a.to) < std::tie(b.from, b.to);
    });
    arcs_.erase(std::unique(arcs_.begin(), arcs_.end(), same_ends), arcs_.end());
  }

  [[nodiscard]] Adjacency reversed() const {
    Phase arcs = arcs_;
    for (Arc& arc : arcs) std::swap(arc.from, arc.to);
    return Adjacency(std::move(arcs));
  }

  [[nodiscard]] std::span<const Arc> of(int worker) const {
    const auto [first, last] =
        std::equal_range(arcs_.begin(), arcs_.end(), Arc{worker},
                         [](const Arc& a, const Arc& b) { return a.from < b.from; });
    return {first, last};
  }

  void append(int worker, std::vector<Edge>& edges) const {
    for (const Arc& arc : of(worker)) edges.push_back({arc.to, 1, arc.weight});
  }

  [[nodiscard]] bool has_same_arcs(const Adjacency& other) const {
    return std::equal(arcs_.begin(), arcs_.end(), other.arcs_.begin(), other.arcs_.end(),
                      same_ends);
  }

 private:
  static bool same_ends(const Arc& a, const Arc& b) { return a.from == b.from && a.to == b.to; }

  Phase arcs_;
};

struct IndexedPhase {
  Adjacency out;
  Adjacency in;
};

class StoredTopology final : public Topology {
 public:
  StoredTopology(const StoredGraph& graph, const Traits& traits, std::vector<IndexedPhase> phases)
      : Topology(graph.name, graph.workers, traits),
        phases_(std::move(phases)),
        notes_(graph.notes),
        rebuild_(graph.rebuild) {}

  void out_edges(int worker, std::int64_t round, std::vector<Edge>& edges) const override {
    phase(round).out.append(worker, edges);
  }
  void in_edges(int worker, std::int64_t round, std::vector<Edge>& edges) const override {
    phase(round).in.append(worker, edges);
  }
  [[nodiscard]] int out_degree(int worker, std::int64_t round) const override {
    return static_cast<int>(phase(round).out.of(worker).size());
  }
  [[nodiscard]] TopologyPtr with_peers(int peers) const override {
    return rebuild_ ? rebuild_(peers) : Topology::with_peers(peers);
  }
  [[nodiscard]] std::vector<std::string> notes() const override { return notes_; }

 private:
  [[nodiscard]] const IndexedPhase& phase(std::int64_t round) const {
    return phases_[static_cast<std::size_t>(round) % phases_.size()];
  }

  std::vector<IndexedPhase> phases_;
  std::vector<std::string> notes_;
  std::function<TopologyPtr(int)> rebuild_;
};

}  // namespace

TopologyPtr stored_topology(StoredGraph graph) {
  Topology::Traits traits{.period = std::ssize(graph.phases),
                          .undirected = true,
                          .regular = true,
                          .weighted = graph.weighted};
  std::vector<IndexedPhase> indexed;
  for (Phase& arcs : graph.phases) {
    Adjacency out(std::move(arcs));
    Adjacency in = out.reversed();
    traits.undirected &= out.has_same_arcs(in);
    const std::size_t first_degree = out.of(0).size();
    for (int worker = 0; worker < graph.workers; ++worker) {
      const std::size_t degree = out.of(worker).size();
      traits.regular &= degree == first_degree && degree == in.of(worker).size();
      traits.peers = std::max(traits.peers, static_cast<int>(degree));
    }
    indexed.push_back({std::move(out), std::move(in)});
  }
  if (graph.rebuild) traits.peers = graph.peers;
  return std::make_shared<StoredTopology>(graph, traits, std::move(indexed));
}

TopologyPtr undirected_graph(std::string name, int workers, const Links& links) {
  std::vector<Phase> phases(1);
  for (const auto& [a, b] : links) {
    phases[0].push_back({a, b});
    phases[0].push_back({b, a});
  }
  return stored_topology({std::move(name), workers, std::move(phases)});
}

void require_storable(const Spec& spec, double arcs) {
  if (arcs <= max_arcs) return;
  spec.fail(
      fmt::format("it may have {:.0f} edges in a period, and the limit is {}; use fewer workers, "
                  "or a topology that stores no edges, such as 'exponential'",
                  arcs, max_arcs));
}

}  // namespace gossip::topologies
