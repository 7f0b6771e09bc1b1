// Which parts of a plan go together, and why the others do not.
#include "compressors/built_in.hpp"
#include "libgossip/config/config.hpp"

#include <gossip/error.hpp>
#include <gossip/experimental/method.hpp>
#include <gossip/tensor_compressor.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

/// `{0}` in the reason stands for the algorithm.
void refuse_if(bool is_invalid, const Plan& plan, const char* reason) {
  if (is_invalid) throw InputError(fmt::format(fmt::runtime(reason), plan.algorithm));
}

void check_local_optimizer(const Plan& plan) {
  const Options& options = plan.options;
  refuse_if(plan.adam && options.nesterov, plan,
            "Nesterov momentum belongs to 'sgd', and Adam has its own; drop one");
  if (!options.quasi_global) return;
  refuse_if(plan.compressor->traits().loss == Compressor::Loss::heavy &&
                !compressors::is_int8(*plan.compressor),
            plan,
            "quasi-global momentum takes no heavy compression; use compressor 'int8', or drop it");
  refuse_if(plan.method->name != "dpsgd", plan,
            "quasi-global momentum is defined for 'dpsgd', not '{0}'; use that, or drop it");
  refuse_if(plan.adam || options.nesterov, plan,
            "quasi-global momentum replaces Adam's and Nesterov's; drop one");
  refuse_if(options.momentum == 0, plan,
            "quasi-global momentum needs a momentum above 0; give one");
  refuse_if(options.local_steps > 1 || options.staleness > 0, plan,
            "quasi-global momentum needs a finished round in every step, so it takes neither local "
            "steps nor staleness; drop one");
}

void check_outer_optimizer(const Plan& plan, const OuterSettings& outer) {
  const Options& options = plan.options;
  refuse_if(plan.method->asynchronous, plan,
            "an outer optimizer merges on all workers in the same step, but '{0}' is asynchronous; "
            "use 'sgp' or 'choco', with a delay");
  refuse_if(
      plan.method->name == "dgc", plan,
      "'dgc' masks the momentum of the local step, whose gradient an outer optimizer does not "
      "send; use 'ef-allreduce'");
  refuse_if(!plan.method->takes_outer_optimizer, plan,
            "'{0}' is built on one update per round, but an outer optimizer takes several rounds "
            "after each update; use 'choco', 'sgp', 'dpsgd', 'allreduce' or 'ef-allreduce'");
  refuse_if(plan.method->name == "allreduce" && outer.rounds > 1, plan,
            "one round of 'allreduce' is exact, so more would only cost bits; drop :rounds");
  refuse_if(plan.slowmo.has_value(), plan,
            "slowmo is an outer optimizer too, with an exact average; drop one of the two");
  refuse_if(options.quasi_global, plan,
            "quasi-global momentum needs a round in every step, and an outer optimizer has its own "
            "momentum; drop one");
  refuse_if(options.staleness > 0 || options.extrapolate, plan,
            "staleness and extrapolation are for overlapped rounds, but each round of an outer "
            "optimizer waits for the one before; drop them, and use its :delay");
  refuse_if(options.buckets > 1, plan,
            "an outer optimizer sends one fragment at a time; drop the buckets, and use its "
            ":fragments");
  if (options.local_steps % outer.fragments != 0) {
    throw InputError(fmt::format(
        "the outer optimizer's {0} fragments take turns, so the local steps must be a multiple of "
        "{0}, not {1}",
        outer.fragments, options.local_steps));
  }
  if (outer.delay >= options.local_steps / outer.fragments) {
    throw InputError(fmt::format(
        "a fragment must be merged before the next is sent, so the outer optimizer's delay must be "
        "below local steps / fragments, which is {}, not {}; shorten it, or take more local steps",
        options.local_steps / outer.fragments, outer.delay));
  }
}

void check_mixer(const Plan& plan) {
  const Options& options = plan.options;
  refuse_if(plan.method->sends_gradients && !plan.outer, plan,
            "'{0}' sends gradients, and mixing alone has none; use 'choco' or 'allreduce'");
  refuse_if(plan.method->needs_gradients, plan,
            "'{0}' needs the gradients, and mixing alone has none; use an Optimizer, or algorithm "
            "'choco' or 'gradient-tracking'");
  refuse_if(plan.adam || options.quasi_global || options.clip_norm > 0, plan,
            "a Mixer takes no local step, so Adam, clipping and quasi-global momentum are for the "
            "trainer to do; drop them, or use an Optimizer");
  refuse_if(options.extrapolate, plan,
            "a Mixer does not see the local step, so it cannot extrapolate; drop that, or use an "
            "Optimizer, such as libgossip.torch.AdamW");
  refuse_if(options.staleness > 0, plan,
            "stale rounds make the push-sum weights unequal, and a Mixer cannot correct its "
            "trainer's updates for that; use 'adpsgd', or an Optimizer");
}

void check_continuing(const Plan& plan) {
  refuse_if(plan.method->asynchronous, plan,
            "after a failure the workers continue from one step, but '{0}' is asynchronous; use "
            "'sgp' with staleness, or on_failure 'stop'");
  refuse_if(plan.method->name == "relay-sum", plan,
            "'{0}' needs a common start, so it cannot continue after a failure; use "
            "'gradient-tracking', or on_failure 'stop'");
  refuse_if(plan.options.group_size > 1, plan,
            "each member of a group holds a slice of the optimizer's state, which a failure would "
            "lose; drop the group size, or use on_failure 'stop'");
}

}  // namespace

void check_combination(const Plan& plan) {
  const Options& options = plan.options;
  const Method& method = *plan.method;
  if (plan.outer) check_outer_optimizer(plan, *plan.outer);
  check_local_optimizer(plan);
  if (plan.compressor->traits().loss > method.tolerated_loss &&
      !(method.takes_int8 && compressors::is_int8(*plan.compressor))) {
    throw InputError(
        fmt::format("algorithm '{}' cannot use compressor '{}'; use algorithm '{}', or "
                    "compressor {}'none', 'fp16' or 'bf16'",
                    plan.algorithm, plan.compressor->name(),
                    method.uses_graph ? "choco" : "ef-allreduce' or 'choco",
                    method.takes_int8 ? "'int8', " : ""));
  }
  if (plan.role == Role::mixer) check_mixer(plan);
  if (continues_on_failure(options)) check_continuing(plan);

  refuse_if(options.group_size > 1 &&
                dynamic_cast<const TensorCompressor*>(plan.compressor.get()) != nullptr,
            plan,
            "the compressor works on whole tensors, but the slices of a group cut through them; "
            "drop the group size");
  refuse_if(options.force_cuda_aware_mpi && !options.cuda_aware_mpi, plan,
            "CUDA-aware MPI is both forced and turned off; drop one of the two options");
  refuse_if(options.staleness > 0 && !method.can_be_stale, plan,
            "'{0}' cannot apply stale rounds; staleness is for 'sgp' and 'dpsgd'");
  refuse_if(options.staleness > 0 && !plan.overlap, plan,
            "without overlap no round stays in flight; turn overlap on, or drop the staleness");
  refuse_if(options.extrapolate && plan.overlap && !method.can_extrapolate, plan,
            "'{0}' cannot extrapolate; drop that, or use 'sgp' or 'choco'");
  refuse_if(method.is_registered && method.needs_whole_model &&
                (options.group_size > 1 || plan.buckets > 1),
            plan, "'{0}' needs the whole model, but groups and fragments cut it; drop them");
  refuse_if(options.extrapolate && (options.staleness > 0 || options.local_steps > 1), plan,
            "extrapolation offsets a delay of one step, and with staleness or local steps the "
            "delay is longer; drop one");
  refuse_if(options.local_steps > 1 && method.sends_gradients && !plan.outer, plan,
            "'{0}' never mixes parameters, so after local steps the workers would stay apart; use "
            "'choco', or 'allreduce' for local SGD");
  refuse_if(method.asynchronous && plan.slowmo, plan,
            "slowmo synchronises all workers at one step, but '{0}' is asynchronous; "
            "drop it, or use 'sgp'");
  refuse_if(method.asynchronous && options.group_size > 1, plan,
            "the members of a group step together, but '{0}' is asynchronous; drop the group "
            "size, or use 'sgp' with staleness");
}

bool suits_shared_window(const Plan& plan) {
  const Options& options = plan.options;
  return plan.method->can_share_memory && plan.workers > 1 && plan.buckets == 1 && !plan.outer &&
         options.staleness == 0 && !continues_on_failure(options) &&
         compressors::is_built_in(*plan.compressor);
}

}  // namespace gossip
