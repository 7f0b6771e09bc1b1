#include "test/support/checks.hpp"
#include "test/support/reference.hpp"
#include "test/support/runs.hpp"

namespace gossip::test {
namespace {

Options options_of(const nlohmann::json& entry) {
  Options options;
  options.algorithm = entry["algorithm"];
  if (entry.contains("arcs")) {
    options.topology = std::make_shared<ArcTopology>(entry["workers"], entry["arcs"]);
  } else {
    options.topology = entry["topology"].get<std::string>();
  }
  if (entry.contains("peers")) options.peers = entry["peers"];
  options.compressor = entry.value("compressor", "none");
  options.consensus_stepsize = entry.value("consensus_stepsize", 1.0);
  options.copies = entry.value("copies", "shared");
  options.overlap = entry["overlap"];
  options.lr = entry["lr"];
  options.momentum = entry["momentum"];
  options.nesterov = entry["nesterov"];
  options.weight_decay = entry["weight_decay"];
  return options;
}

}  // namespace

TEST_CASE("the reference trajectories match") {
  const nlohmann::json file = reference("trajectories.json");
  const nlohmann::json& given = file["problem"];
  int matched = 0;
  double worst = 0;
  for (const nlohmann::json& entry : file["cases"]) {
    const int workers = entry["workers"];
    const Problem problem{given["tensor_sizes"],
                          std::vector<Floats>(workers, given["start"].get<Floats>()), given["a"],
                          given["b"]};
    const Options options = options_of(entry);
    INFO(label(options), ", ", workers, " workers");
    const Trajectory actual = run_simulated(problem, options, 12);
    for (const auto& [step, expected] : entry["parameters"].items()) {
      worst = std::max(
          worst, largest_gap({actual.at(std::stoi(step))}, {expected.get<std::vector<Floats>>()}));
    }
    CHECK(worst < 1e-4);
    ++matched;
  }
  CHECK(matched == 27);
  MESSAGE("the largest difference is ", worst);
}

}  // namespace gossip::test
