#include "libgossip/algorithms/slowmo.hpp"
#include "libgossip/comm/schedule_cache.hpp"
#include "libgossip/config/config.hpp"

#include <gossip/custom_topology.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

std::string choose_algorithm(const Options& options, const Compressor& compressor) {
  if (options.algorithm != "auto") return options.algorithm;
  if (options.quasi_global) return "dpsgd";
  return compressor.traits().loss == Compressor::Loss::heavy ? "choco" : "sgp";
}

std::shared_ptr<const Topology> build_topology(const Options& options, int workers) {
  const std::shared_ptr<const Topology>& own = options.topology.object();
  if (!own) return make_topology(options.topology.text(), {workers, options.peers, options.seed});
  return fit_topology(own, workers, options.peers);
}

}  // namespace

Plan make_plan(const Options& options, Role role, int rank, int ranks, ScheduleCache& schedules) {
  check_ranges(options);
  if (options.copies != "shared" && options.copies != "zero") {
    refuse_unknown("initial value of the copies", options.copies, {"shared", "zero"});
  }
  if (options.on_failure != "stop" && options.on_failure != "continue") {
    refuse_unknown("action on failure", options.on_failure, {"stop", "continue"});
  }
  Plan plan{options, role};
  int& group = plan.options.group_size;
  if (group == Options::whole_node) group = ranks;  // This happens only in check_options.
  if (group < 1 || ranks % group != 0) {
    throw InputError(fmt::format(
        "the group size is {}, but it must divide the number of workers, {}", group, ranks));
  }
  plan.workers = ranks / group;
  plan.worker = rank / group;

  plan.compressor = options.compressor.object() ? options.compressor.object()
                                                : make_compressor(options.compressor.text());
  plan.algorithm = choose_algorithm(options, *plan.compressor);
  plan.method = make_method(plan.algorithm);
  plan.consensus_schedule = parse_consensus_schedule(options.consensus_schedule);
  plan.outer = parse_outer_optimizer(options.outer_optimizer);
  plan.overlap =
      options.overlap && plan.method->can_overlap && !options.quasi_global && !plan.outer;
  plan.buckets = plan.method->needs_whole_model ? 1 : options.buckets;
  if (plan.outer) plan.buckets = plan.outer->fragments;
  plan.adam = parse_local_optimizer(options.local_optimizer);
  plan.slowmo = parse_slowmo(options.slowmo);
  check_combination(plan);

  auto mixing =
      options.mixing.object() ? options.mixing.object() : make_mixing(options.mixing.text());
  if (plan.method->ignores_weights) mixing = make_mixing("uniform");  // It leaves no edge out.
  if (plan.method->uses_graph) {
    const auto build = [&] {
      return plan.method->make_schedule(plan, build_topology(options, plan.workers), mixing);
    };
    const std::string key =
        fmt::format("{}\n{}\n{}\n{} {} {}", plan.algorithm, options.topology.text(),
                    options.mixing.text(), plan.workers, options.peers.value_or(-1), options.seed);
    plan.schedule =
        options.topology.object() || options.mixing.object() ? build() : schedules.get(key, build);
  } else if (!options.topology.object()) {
    make_topology(options.topology.text(), {});  // It is unused, but must be spelt right.
  }
  return plan;
}

}  // namespace gossip
