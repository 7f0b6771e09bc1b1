#include "libgossip/checkpoint/checkpoint.hpp"

#include <gossip/schedule.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

#include <cmath>

namespace gossip {
namespace {

std::uint32_t checksum_of_edges(const Plan& plan) {
  constexpr double precision = 1e4;  // Eigensolvers' last digits differ between machines.
  Checksum checksum;
  for (std::int64_t round = 0; plan.schedule && round < plan.schedule->representative_rounds();
       ++round) {
    for (const Share& share : plan.schedule->neighbourhood(plan.worker, round).in) {
      checksum.add(fmt::format("{} {} {} {},", round, share.peer, plan.worker,
                               std::lround(share.weight * precision)));
    }
  }
  return checksum.value();
}

}  // namespace

std::map<std::string, std::string> setup_of(const Plan& plan, Communicator& world, int format) {
  std::uint32_t state = 0;  // A sum of checksums does not depend on the order of the names.
  for (const auto& [name, lifetime] : format == 1 ? state_of_format_1(plan) : plan.state) {
    if (lifetime != Lifetime::scratch) state += Checksum().add(name).value();
  }
  return {{"algorithm", plan.algorithm},
          {"buckets", std::to_string(plan.outer ? 1 : plan.buckets)},
          {"compressor", plan.compressor->name()},
          {"fragments", std::to_string(plan.outer ? plan.buckets : 1)},
          {"graph", fmt::format("{:08x}", world.all_reduce(checksum_of_edges(plan)))},
          {"group size", std::to_string(plan.options.group_size)},
          // Replicas that local steps have moved apart would stay so under all-reduced gradients.
          {"one shared model", shares_one_model(plan) ? "on" : "off"},
          {"outer optimizer", plan.outer ? "on" : "off"},
          {"overlap", plan.overlap ? "on" : "off"},
          {"role", plan.role == Role::mixer ? "mixer" : "optimizer"},
          {"seed", std::to_string(plan.options.seed)},
          {"staleness", std::to_string(plan.options.staleness)},
          {"state", fmt::format("{:08x}", world.all_reduce(state))},
          {"workers", std::to_string(world.size())}};
}

}  // namespace gossip
