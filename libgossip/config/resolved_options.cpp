#include "libgossip/config/config.hpp"

#include <gossip/experimental/method.hpp>

#include <fmt/format.h>

namespace gossip {

ResolvedOptions resolved_options_of(const Plan& plan) {
  ResolvedOptions resolved;
  resolved.algorithm = plan.algorithm;
  resolved.compressor = plan.compressor->name();
  resolved.overlap = plan.overlap;
  resolved.asynchronous = plan.method->asynchronous;
  resolved.group_size = plan.options.group_size;
  resolved.uses_stepsize = plan.method->uses_stepsize;
  resolved.uses_copies = plan.method->uses_copies || plan.method->is_registered;
  resolved.consensus_stepsize = plan.consensus_stepsize;
  resolved.warnings = plan.warnings;
  resolved.shares_one_model = shares_one_model(plan);
  resolved.keeps_history = plan.method->keeps_history || plan.slowmo || plan.outer;
  resolved.state_copies = plan.state.size();
  resolved.memory = plan.memory;
  if (plan.outer) resolved.outer_optimizer = to_string(*plan.outer);
  if (plan.schedule) {
    const Topology& topology = plan.schedule->topology();
    resolved.topology = topology.name();
    if (!plan.method->ignores_weights) resolved.mixing = plan.schedule->mixing_name();
    resolved.peers = topology.traits().peers;
    resolved.period = topology.traits().period;
  }
  return resolved;
}

std::string to_string(const ResolvedOptions& resolved) {
  std::string text = resolved.algorithm + (resolved.overlap ? ", overlapped" : "");
  if (!resolved.topology.empty()) {
    text += fmt::format(", on {} ({} peer{}, {}{})", resolved.topology, resolved.peers,
                        resolved.peers == 1 ? "" : "s",
                        resolved.period ? fmt::format("period {}", *resolved.period) : "no period",
                        resolved.mixing.empty() ? "" : ", " + resolved.mixing + " weights");
  }
  if (resolved.group_size > 1) text += fmt::format(", in groups of {}", resolved.group_size);
  text += ", compressor " + resolved.compressor;
  if (resolved.consensus_stepsize) {
    text += fmt::format(", consensus step size {:.3g}", *resolved.consensus_stepsize);
  }
  if (!resolved.outer_optimizer.empty()) text += ", outer optimizer " + resolved.outer_optimizer;
  return text;
}

}  // namespace gossip
