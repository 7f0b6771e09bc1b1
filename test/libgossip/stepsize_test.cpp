#include "test/support/checks.hpp"
#include "test/support/reference.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {
namespace {

struct Graph {
  std::string topology;
  int workers;
  std::optional<int> peers{};
  bool directed = false;
};

struct Outcome {
  Choices choices;
  double halfway = 0;  // the consensus distance over its first value
  double last = 0;
};

Outcome run_consensus(const Graph& graph, const SpecOr<Compressor>& compressor, int rounds) {
  Outcome outcome;
  simulate(graph.workers, [&](Communicator world) {
    Floats z = gaussian(1000, world.rank());
    Options options;
    options.algorithm = "choco";
    options.topology = graph.topology;
    options.peers = graph.peers;
    options.compressor = compressor;
    options.broadcast_parameters = false;
    Mixer mixer(world, {{"z", z}}, options);
    const double gamma = mixer.choices().consensus_stepsize.value();
    CHECK(world.all_reduce(gamma, Reduction::min) == gamma);

    const double first = mixer.consensus_distance();
    std::array<double, 2> distances{};
    for (double& distance : distances) {
      for (int round = 0; round < rounds / 2; ++round) mixer.mix();
      distance = mixer.consensus_distance() / first;
    }
    if (world.rank() == 0) outcome = {mixer.choices(), distances[0], distances[1]};
  });
  return outcome;
}

}  // namespace

TEST_CASE("consensus converges at the chosen step size, or that is warned of") {
  const std::vector<Graph> graphs{
      {"ring", 8, 1, true},
      {"file:" + data_path("irregular.edges") + ":directed", 8, {}, true},
      {"ring", 8},
      {"torus", 9},
      {"exponential", 8, {}, true},
      {"hypercube", 8}};
  for (const Graph& graph : std::span(graphs).first(is_full_run() ? graphs.size() : 2)) {
    for (const std::string compressor :
         {"topk:0.1", "topk:0.01", "randk:0.1", "sign", "sign:block=32", "qsgd:4"}) {
      INFO(graph.topology, " with ", compressor);
      const bool unstable = graph.directed && compressor == "sign";
      const Outcome outcome = run_consensus(graph, compressor, unstable ? 0 : 8000);
      CHECK(outcome.choices.warnings.size() == (unstable ? 1 : 0));
      if (unstable) continue;
      CHECK(outcome.last < 1e-3);
      CHECK(outcome.last < std::max(outcome.halfway, 1e-7));  // or it is down to rounding
    }
  }
}

TEST_CASE("the choice keeps to the known limits") {
  const auto gamma = [](const Graph& graph, const SpecOr<Compressor>& compressor) {
    return run_consensus(graph, compressor, 0).choices.consensus_stepsize.value();
  };
  CHECK(gamma({"ring", 8}, "none") == 1);
  CHECK(gamma({"ring", 8}, "topk:0.1") == doctest::Approx(0.275).epsilon(0.125));  // 0.45 diverges
  CHECK(gamma({"ring", 8, 1}, "topk:0.01") <= 0.02);
  CHECK(gamma({"exponential", 8}, "sign:block=32") <= 2.0 / 32);
  CHECK(run_consensus({"ring", 8}, std::make_shared<AboveMean>(), 400).last < 1e-6);
  CHECK(run_consensus({"ring", 8}, "randk:0.1:unbiased", 0).choices.warnings.size() == 1);
}

}  // namespace gossip::test
