#pragma once

#include <gossip/catalogue.hpp>
#include <gossip/experimental/plan.hpp>

#include <functional>
#include <memory>

namespace gossip {

class Algorithm;
class Context;

using SchedulePointer = std::shared_ptr<const Schedule>;

// These serve as `Method::make_schedule`.

/// Builds the schedule of any topology and mixing rule.
SchedulePointer any_schedule(const Plan& plan, std::shared_ptr<const Topology> topology,
                             std::shared_ptr<const Mixing> mixing);
/// Throws an InputError unless the weights are symmetric, and the same in every round.
SchedulePointer static_symmetric_schedule(const Plan& plan,
                                          std::shared_ptr<const Topology> topology,
                                          std::shared_ptr<const Mixing> mixing);

// These serve as `Method::check`.

void require_self_weight_if_stale(const Plan& plan, int worker);
void require_period(const Plan& plan, int worker);
void require_doubly_stochastic(const Plan& plan, int worker);
void require_static_doubly_stochastic(const Plan& plan, int worker);

/// Describes what an algorithm supports, and how to build it. The library refuses the options that
/// an algorithm does not support.
struct Method {
  /// Without a graph, every step must leave all workers with the same model, as an all-reduce does.
  bool uses_graph = true;
  /// It uses the graph's edges, but not its mixing weights.
  bool ignores_weights = false;
  /// It sends gradients and not parameters, so the workers share one model.
  bool sends_gradients = false;
  /// It must see the gradient or the local step, so it cannot run in a Mixer.
  bool needs_gradients = false;
  /// It leaves its round in flight during the next gradient if `Plan::overlap` is set.
  bool can_overlap = false;
  bool can_be_stale = false;
  /// Its overlapped rounds obey `Options::extrapolate`, as those of a `PushSum` do.
  bool can_extrapolate = false;
  bool asynchronous = false;
  /// It has `start_hop`, and may take several rounds after one update.
  bool takes_outer_optimizer = false;
  /// It treats the model as one bucket, whatever the options say. A registered algorithm is then
  /// refused in node groups and with fragments.
  bool needs_whole_model = false;
  /// Its state remembers past updates, as a momentum or an error does, and would partly undo a
  /// trainer's edit of the weights. The PyTorch optimizers then reset that state after an edit.
  bool keeps_history = true;
  /// It reads `Options::copies`.
  bool uses_copies = false;
  /// It keeps public copies without reading that option. They restart with uncompressed rounds too.
  bool has_own_copies = false;
  /// It holds a message for each peer, and not one for all.
  bool encodes_per_peer = false;
  /// It has a consensus step size. "auto" then gives one at which `choco` is stable, which may be
  /// too large for another algorithm.
  bool uses_stepsize = false;
  /// The largest consensus step size that is chosen for it under heavy compression.
  double largest_stepsize = 1;
  /// Set this to `heavy` if the algorithm compensates for the error of any compressor.
  Compressor::Loss tolerated_loss = Compressor::Loss::rounding;
  /// It also takes `int8`, because its rounding errors cancel in the sum over the workers.
  bool takes_int8 = false;
  /// It is a single `PushSum` that reads a round's messages only while it finishes that round. The
  /// workers of one host can then read them in place.
  bool can_share_memory = false;
  /// It applies a momentum of its own, so a run that has SGD's too gets a warning.
  bool has_momentum = false;
  /// Returns the number of transfers in a round, of which each needs the result of the one before.
  int (*hops_per_round)(int workers) = [](int) { return 1; };
  /// Builds the schedule, once for all the workers of a process, or throws an InputError.
  std::function<decltype(any_schedule)> make_schedule = any_schedule;
  /// Throws an InputError if the plan cannot work for that worker.
  std::function<void(const Plan& plan, int worker)> check = [](const Plan&, int) {};
  /// Builds the algorithm for one bucket of one worker. See `construct`.
  std::function<std::unique_ptr<Algorithm>(Context& context)> make{};

  // The registry fills these in.
  std::string name{};
  bool is_registered = false;
};

/// Returns a `Method::make` that calls the constructor `Concrete(context, arguments...)`.
template <class Concrete, class... Arguments>
auto construct(const Arguments&... arguments) {
  return [=](Context& context) -> std::unique_ptr<Algorithm> {
    return std::make_unique<Concrete>(context, arguments...);
  };
}

/// Describes an algorithm from the parts of its spec.
using MethodMaker = std::function<Method(Spec& spec)>;

/// The version of the experimental headers. It changes whenever one of their classes does.
constexpr int algorithm_interface = 3;

/// Registers your own algorithm under `listing.name`. Call it in every process, before other
/// threads use the library. Throws an InputError if the name is taken or invalid, or if the caller
/// was compiled with other headers than the library.
void register_algorithm(Listing listing, MethodMaker maker, int interface = algorithm_interface);

}  // namespace gossip
