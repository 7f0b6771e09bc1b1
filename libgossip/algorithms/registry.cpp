#include "libgossip/algorithms/algorithm.hpp"

namespace gossip {
namespace {

const Catalogue<const Method*>& algorithms() {
  const auto entry = [](const char* name, const Method& method, const char* summary) {
    return Catalogue<const Method*>::Entry{{name, name, name, summary}, &method};
  };
  using namespace methods;
  // clang-format off
  static const Catalogue<const Method*> table("algorithm", {
    entry("allreduce", allreduce, "ring all-reduce of the gradients, as in DDP"),
    entry("sgp", sgp, "stochastic gradient push; any graph"),
    entry("dpsgd", dpsgd, "decentralized parallel SGD; doubly stochastic weights"),
    entry("choco", choco, "CHOCO-SGD as compressed push-sum; any periodic graph"),
    entry("dcd", dcd, "difference compression; static graphs"),
    entry("ecd", ecd, "extrapolation compression; static graphs"),
    entry("deep-squeeze", deep_squeeze, "compressed parameters with error feedback; static graphs"),
    entry("ef-allreduce", ef_allreduce, "compressed updates to all workers, with error feedback"),
    entry("dgc", dgc, "deep gradient compression, to all workers"),
    entry("adpsgd", adpsgd, "asynchronous pairwise averaging; graphs that join odd and even ranks"),
    entry("d2", d2, "corrects for non-IID data; static symmetric graphs"),
    entry("gradient-tracking", gradient_tracking, "corrects for non-IID data; doubly stochastic weights"),
    entry("relay-sum", relay_sum, "relays exact sums along a tree"),
  }, {
    {"ddp", "use 'allreduce', which averages the gradients as DDP does"},
    {"push-sum", "use 'sgp', which is SGD on push-sum"},
    {"choco-sgd", "use 'choco', with a compressor"},
    {"local-sgd", "use 'allreduce' with more than one local step (--local-steps, or local_steps)"},
    {"diloco", "use 'allreduce' with local steps and the outer optimizer 'nesterov'"},
    {"exact-diffusion", "use 'd2', which has the same recurrence"},
    {"dsgd", "use 'dpsgd'"},
  });
  // clang-format on
  return table;
}

}  // namespace

const Method& find_method(std::string_view name) {
  const auto [method, spec] = algorithms().look_up(name);
  spec.finish();
  return *method;
}

bool shares_one_model(const Plan& plan) {
  return !plan.method->uses_graph && plan.role == Role::optimizer && !plan.outer &&
         plan.options.local_steps == 1;
}

std::vector<Listing> known_algorithms() { return algorithms().listings(); }

}  // namespace gossip
