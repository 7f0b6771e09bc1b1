// The settings that parameterised tests walk.
#include "test/support/runs.hpp"

#include <fmt/format.h>

#include <set>

namespace gossip::test {
namespace {

bool is_main(const std::string& algorithm) {
  return std::set<std::string>{"allreduce", "sgp", "dpsgd", "choco"}.contains(algorithm);
}

Options method(const std::string& algorithm, const SpecOr<Compressor>& compressor = "none") {
  Options options;
  options.algorithm = algorithm;
  options.compressor = compressor;
  options.consensus_stepsize = 0.05;
  options.weight_decay = 0.01;
  for (const char* topology : {"exponential", "ring", "chain"}) {
    options.topology = topology;
    if (is_accepted(options, 4) && is_accepted(options, 5)) break;
  }
  return options;
}

std::vector<Options> combinations() {
  std::vector<Options> all;
  const auto add = [&](const char* algorithm, const char* compressor) -> Options& {
    return all.emplace_back(method(algorithm, compressor));
  };
  add("sgp", "none").local_optimizer = "adam";
  add("allreduce", "none").local_optimizer = "adamw:beta1=0.8";
  add("ef-allreduce", "topk:0.5").local_optimizer = "adamw";
  add("dpsgd", "none").quasi_global = true;
  add("sgp", "none").staleness = 2;
  add("sgp", "fp16").staleness = 1;
  for (const char* algorithm : {"sgp", "allreduce"}) add(algorithm, "none").clip_norm = 3;
  for (const char* algorithm : {"sgp", "allreduce", "d2", "gradient-tracking", "ecd"}) {
    add(algorithm, "none").local_steps = 3;
  }
  add("allreduce", "fp16").local_steps = 2;
  for (const char* algorithm : {"sgp", "choco", "dcd", "relay-sum", "gradient-tracking"}) {
    add(algorithm, "none").slowmo = "4:0.5";
  }
  for (const char* algorithm : {"sgp", "allreduce", "ef-allreduce"})
    add(algorithm, "none").group_size = 2;
  add("choco", "sign").group_size = 2;
  return all;
}

}  // namespace

bool is_accepted(const Options& options, int workers, bool for_mixer) {
  try {
    check_options(options, workers, for_mixer);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::vector<Options> main_methods() {
  std::vector<SpecOr<Compressor>> compressors{std::make_shared<AboveMean>()};
  for (const Listing& listing : known_compressors()) compressors.emplace_back(listing.example);
  std::vector<Options> all;
  for (const Listing& algorithm : known_algorithms()) {
    for (const SpecOr<Compressor>& compressor : compressors) {
      Options options = method(algorithm.example, compressor);
      const bool rounds_a_ring = algorithm.name == "allreduce" && compressor.text() != "none";
      if (!is_main(algorithm.name) || rounds_a_ring || !is_accepted(options, 4)) continue;
      all.push_back(options);
      options.overlap = false;
      all.push_back(options);
    }
  }
  return all;
}

std::vector<Options> every_method(int workers) {
  std::vector<Options> all = main_methods();
  for (const char* rounding : {"fp16", "bf16"}) all.push_back(method("allreduce", rounding));
  for (const Listing& algorithm : known_algorithms()) {
    if (is_main(algorithm.name)) continue;
    for (const char* compressor : {"none", "fp16", "topk:0.5", "qsgd:6"}) {
      all.push_back(method(algorithm.example, compressor));
    }
    all.push_back(method(algorithm.example, std::make_shared<AboveMean>()));
  }
  for (const Options& options : combinations()) all.push_back(options);
  std::erase_if(all, [&](const Options& options) { return !is_accepted(options, workers); });
  return all;
}

bool repeats(const Options& options) {
  return options.algorithm != "adpsgd" && options.staleness == 0;
}

bool keeps_average(const Options& options) {
  const bool is_exact = options.compressor.text() == "none";
  if (options.algorithm == "dcd" || options.algorithm == "allreduce") return is_exact;
  return options.algorithm != "relay-sum" && (options.algorithm != "ecd" || is_exact);
}

std::string label(const Options& options) {
  return fmt::format(
      "{} on {} with {}, overlap {}, {}, quasi-global {}, clip {}, staleness {}, local steps {}, "
      "slowmo {}, groups of {}",
      options.algorithm, options.topology.text(), options.compressor.text(), options.overlap,
      options.local_optimizer, options.quasi_global, options.clip_norm, options.staleness,
      options.local_steps, options.slowmo, options.group_size);
}

}  // namespace gossip::test
