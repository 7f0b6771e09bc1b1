#include "libgossip/config/config.hpp"

#include <gossip/error.hpp>
#include <gossip/option_table.hpp>
#include <gossip/version.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

void check_range(const OptionEntry& entry, double value) {
  const auto [least, most, excludes_least, excludes_most] = entry.range;
  const bool is_low = excludes_least ? value <= least : value < least;
  const bool is_high = excludes_most ? value >= most : value > most;
  if (std::isfinite(value) && !is_low && !is_high) return;
  std::string range = fmt::format("{} {}", excludes_least ? "above" : "at least", least);
  if (!std::isinf(most))
    range += fmt::format(" and {} {}", excludes_most ? "below" : "at most", most);
  throw InputError(fmt::format("{} must be {}, not {}", entry.name, range, value));
}

}  // namespace

std::span<const OptionEntry> option_table() {
  using enum OptionEntry::Topic;
  using O = Options;
  // clang-format off
  static const std::vector<OptionEntry> table{
    {"topology", &O::topology, messages, "SPEC",
     "Communication graph; with :drop=P, each link fails in each round with probability P",
     {}, known_topologies},
    {"mixing", &O::mixing, messages, "SPEC",
     "Rule for the mixing weights on the graph's edges", {}, known_mixings},
    // The topology checks the peers, and an algorithm without a graph ignores them.
    {"peers", &O::peers, messages, "N", "Peers that each worker sends to per round", {-INFINITY}},
    {"compressor", &O::compressor, messages, "SPEC", "Compression of the messages", {}, known_compressors},
    {"seed", &O::seed, messages, "N", "Random seed"},

    {"algorithm", &O::algorithm, gossip, "SPEC",
     "Decentralized algorithm; auto is sgp, or choco if the compressor needs it", {}, known_algorithms},
    {"overlap", &O::overlap, gossip, "",
     "Overlap communication with computation, if the algorithm supports it"},
    {"consensus_stepsize", &O::consensus_stepsize, gossip, "X",
     "Consensus step size (gamma) of choco, deep-squeeze and motef; auto picks a stable value", {.most = 1, .excludes_least = true}},
    {"consensus_schedule", &O::consensus_schedule, gossip, "SPEC",
     "Factor on the consensus step size, by step", {}, known_consensus_schedules},
    {"copies", &O::copies, gossip, "shared|zero",
     "Initial value of the public copies of choco and motef: the shared initial model, or zero"},
    {"group_size", &O::group_size, gossip, "G", "Consecutive ranks that act as one worker"},
    {"broadcast_parameters", &O::broadcast_parameters, gossip, "",
     "Start all workers from rank 0's parameters"},
    {"cuda_aware_mpi", &O::cuda_aware_mpi, gossip, "",
     "Pass GPU buffers directly to Open MPI 5 or MPICH, if it reports CUDA support", {}, nullptr, /*per_rank=*/true},
    {"force_cuda_aware_mpi", &O::force_cuda_aware_mpi, gossip, "",
     "Pass GPU buffers directly to any MPI; one without CUDA support will crash", {}, nullptr, /*per_rank=*/true},
    {"shared_memory", &O::shared_memory, gossip, "",
     "Read the peers' messages in place, if all workers are on the CPUs of one host", {}, nullptr, /*per_rank=*/true},

    {"extrapolate", &O::extrapolate, training, "",
     "Send the parameters one local step ahead, to offset the delay of overlap"},
    {"staleness", &O::staleness, training, "S",
     "Extra rounds of overlapped sgp that may be in flight (bounded staleness)", {0, 16}},
    {"local_steps", &O::local_steps, training, "H", "Local steps per gossip round, or per outer step", {1}},
    {"outer_optimizer", &O::outer_optimizer, training, "SPEC",
     "Optimizer that is applied to the change over the local steps, as in DiLoCo", {}, known_outer_optimizers},
    {"slowmo", &O::slowmo, training, "TAU:BETA",
     "SlowMo: average exactly every TAU steps, with slow momentum BETA"},
    {"buckets", &O::buckets, training, "N",
     "Send the model as up to N messages, each as soon as it is encoded", {1, 64}},
    {"skip_non_finite", &O::skip_non_finite, training, "", "Skip a gradient that holds a NaN or an infinity"},
    {"on_failure", &O::on_failure, training, "stop|continue",
     "What the other workers do when one dies or freezes"},
    {"min_workers", &O::min_workers, training, "N",
     "Minimum number of workers to continue with after a failure", {1}},
    {"threads", &O::threads, training, "N",
     "CPU threads per worker", {1, max_threads}, nullptr, /*per_rank=*/true},

    {"local_optimizer", &O::local_optimizer, local_step, "SPEC",
     "Optimizer that each worker applies to its gradient", {}, known_local_optimizers},
    {"lr", &O::lr, local_step, "X", "Learning rate"},
    {"momentum", &O::momentum, local_step, "X", "Momentum of sgd", {.most = 1, .excludes_most = true}},
    {"nesterov", &O::nesterov, local_step, "", "Use Nesterov momentum"},
    {"quasi_global", &O::quasi_global, local_step, "",
     "Use quasi-global momentum, which follows the mixed model; for dpsgd"},
    {"weight_decay", &O::weight_decay, local_step, "X",
     "Weight decay: an L2 penalty, or decoupled under adamw"},
    {"clip_norm", &O::clip_norm, local_step, "X",
     "Maximum norm of a worker's gradient; 0 turns clipping off"},
  };
  // clang-format on
  return table;
}

void check_ranges(const Options& options) {
  for (const OptionEntry& entry : option_table()) {
    const auto check = [&](auto member) {
      if constexpr (requires { std::optional<double>(options.*member); }) {
        if (const std::optional<double> value{options.*member}) check_range(entry, *value);
      }
    };
    std::visit(check, entry.member);
  }
}

Communicator::NamedValues shared_values(const Options& options) {
  const auto text_of = [&](auto member) -> std::string {
    const auto& value = options.*member;
    if constexpr (requires { value.text(); }) {
      return value.text();
    } else if constexpr (requires { value.has_value(); }) {
      return value ? fmt::to_string(*value) : "auto";
    } else {
      return fmt::to_string(value);
    }
  };
  Communicator::NamedValues values{{"the version of libgossip", std::string(version())}};
  for (const OptionEntry& entry : option_table()) {
    if (!entry.per_rank) values.emplace_back(entry.name, std::visit(text_of, entry.member));
  }
  return values;
}

}  // namespace gossip
