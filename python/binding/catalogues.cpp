// Topologies and mixing matrices on NumPy arrays, and the lists of names.
#include "binding.hpp"

#include <gossip/analysis.hpp>

namespace gossip::python {
namespace {

void require_in_range(const Schedule& schedule, int worker, std::int64_t round) {
  if (worker < 0 || worker >= schedule.topology().workers() || round < 0) {
    throw InputError(
        "workers and rounds count from 0, and the worker must be one of the schedule's");
  }
}

auto matrix_of(const Schedule& schedule, std::int64_t round) {
  require_in_range(schedule, 0, round);
  const std::size_t workers = schedule.topology().workers();
  if (workers > max_dense_workers) {
    throw InputError("a dense matrix may have up to " + std::to_string(max_dense_workers) +
                     " workers; use out_peers");
  }
  const Buffer entries = Buffer::on_host(workers * workers * sizeof(double));
  double* next = entries.as<double>().data();
  for (const std::vector<double>& row : schedule.matrix(round))
    next = std::ranges::copy(row, next).out;
  return share<nb::numpy, double>(entries, {workers, workers});
}

template <std::vector<Share> Neighbourhood::* Side>
nb::dict peers_of(const Schedule& schedule, int worker, std::int64_t round) {
  require_in_range(schedule, worker, round);
  return weights_by_peer(schedule.neighbourhood(worker, round).*Side);
}

void make_schedule(Schedule* self, const SpecOrShared<Topology>& given, int workers,
                   std::optional<int> peers, const std::string& mixing, std::uint64_t seed) {
  const auto* const spec = std::get_if<std::string>(&given);
  const std::shared_ptr<const Topology> topology =
      spec != nullptr ? make_topology(*spec, {workers, peers, seed})
                      : fit_topology(std::get<Shared<Topology>>(given).object, workers, peers);
  new (self) Schedule(topology, make_mixing(mixing));
}

/// Each round has a row of sender, receiver and weight for every edge.
using EdgeTables = std::vector<nb::ndarray<const double, nb::shape<-1, 3>, nb::device::cpu>>;

void make_from_edges(Shared<Topology>* self, const std::string& label, int workers,
                     const EdgeTables& tables, bool weighted) {
  std::vector<std::vector<DirectedEdge>> rounds;
  for (const auto& table : tables) {
    std::vector<DirectedEdge>& edges = rounds.emplace_back();
    for (std::size_t i = 0; i < table.shape(0); ++i)
      edges.push_back({static_cast<int>(table(i, 0)), static_cast<int>(table(i, 1)), table(i, 2)});
  }
  new (self) Shared<Topology>{topology_from_edges(label, workers, std::move(rounds), weighted)};
}

template <std::vector<Listing> (*List)()>
nb::dict summaries() {
  nb::dict by_usage;
  for (const Listing& listing : List()) by_usage[listing.usage.c_str()] = listing.summary;
  return by_usage;
}

}  // namespace

void bind_catalogues(nb::module_& module) {
  nb::class_<Shared<Topology>>(module, "Topology")
      .def("__init__", &make_from_edges, "label"_a, "workers"_a, "rounds"_a, "weighted"_a)
      .def_prop_ro(
          "name", [](const Shared<Topology>& self) { return self.object->name(); },
          "The name for messages and records. It ends in a checksum of the edges and weights.")
      .def_prop_ro(
          "workers", [](const Shared<Topology>& self) { return self.object->workers(); },
          "The number of workers.");

  nb::class_<Schedule>(module, "Schedule")
      .def("__init__", &make_schedule, "topology"_a, "workers"_a, nb::kw_only(),
           "peers"_a = nb::none(), "mixing"_a = "auto", "seed"_a = 1, WithoutGil())
      .def_prop_ro(
          "workers", [](const Schedule& self) { return self.topology().workers(); },
          "The number of workers.")
      .def_prop_ro(
          "period", [](const Schedule& self) { return self.topology().traits().period; },
          "The number of rounds after which the graph repeats, or None if it never does.")
      .def_prop_ro("mixing", &Schedule::mixing_name, "The name of the mixing rule.")
      .def(
          "spectral_gap",
          [](const Schedule& self) {
            const std::optional<Spectrum> found = spectrum(self);
            return found ? std::optional(found->gap) : std::nullopt;
          },
          WithoutGil(),
          "Returns the spectral gap per round, or None for an aperiodic or very large graph.")
      .def("matrix", &matrix_of, "round"_a = 0,
           "Returns a round's mixing matrix, indexed as [to, from]. Every column sums to 1.")
      .def("out_peers", &peers_of<&Neighbourhood::out>, "worker"_a, "round"_a = 0,
           "Returns the peers that `worker` sends to in a round, with their weights.")
      .def("in_peers", &peers_of<&Neighbourhood::in>, "worker"_a, "round"_a = 0,
           "Returns the peers that `worker` receives from in a round, with their weights.");

  module.def("algorithms", &summaries<known_algorithms>,
             "Returns the usage of each algorithm's spec, with a one-line summary.");
  module.def("topologies", &summaries<known_topologies>,
             "Returns the usage of each topology's spec, with a one-line summary.");
  module.def("mixings", &summaries<known_mixings>,
             "Returns the usage of each mixing rule's spec, with a one-line summary.");
  module.def("compressors", &summaries<known_compressors>,
             "Returns the usage of each compressor's spec, with a one-line summary.");
}

}  // namespace gossip::python
