// What optimizers and mixers report of their options and steps.
#include "binding.hpp"

namespace gossip::python {

void bind_results(nb::module_& module) {
  nb::class_<ResolvedOptions>(module, "ResolvedOptions",
                              "The options in effect, with every \"auto\" resolved.")
      .def_ro("algorithm", &ResolvedOptions::algorithm, "The algorithm's name.")
      .def_ro("topology", &ResolvedOptions::topology,
              "The topology's name. It is empty if the algorithm has no graph.")
      .def_ro("mixing", &ResolvedOptions::mixing,
              "The mixing rule's name. It is empty if the algorithm has no graph.")
      .def_ro("compressor", &ResolvedOptions::compressor, "The compressor's name.")
      .def_ro("peers", &ResolvedOptions::peers,
              "The number of peers that a worker sends to per round.")
      .def_ro("period", &ResolvedOptions::period,
              "The number of rounds after which the graph repeats, or None.")
      .def_ro("overlap", &ResolvedOptions::overlap,
              "True if transfers run during the next gradient computation.")
      .def_ro("asynchronous", &ResolvedOptions::asynchronous,
              "True if the workers step at their own pace.")
      .def_ro("group_size", &ResolvedOptions::group_size,
              "The number of consecutive ranks that form one node of the graph.")
      .def_ro("consensus_stepsize", &ResolvedOptions::consensus_stepsize,
              "The consensus step size, or None if the algorithm has none.")
      .def_ro("state_copies", &ResolvedOptions::state_copies,
              "The number of model-sized state buffers per worker, besides messages.")
      .def_ro("outer_optimizer", &ResolvedOptions::outer_optimizer,
              "The outer optimizer's spec with all its parts, or an empty string.")
      .def_ro("shares_one_model", &ResolvedOptions::shares_one_model,
              "True if every step averages the gradients, so that all workers have one model.")
      .def_ro("warnings", &ResolvedOptions::warnings, "The library's warnings about these options.")
      .def("__repr__", [](const ResolvedOptions& resolved) { return to_string(resolved); });
  nb::class_<StepResult>(module, "StepResult", "What one step, round or join did on this worker.")
      .def_ro("bits_sent", &StepResult::bits_sent,
              "The bits handed to the transport since the previous step, including headers.")
      .def_ro("seconds_waited", &StepResult::seconds_waited, "The time spent waiting for peers.")
      .def_ro("flags", &StepResult::flags,
              "The bits from any worker's `raise_flags` that arrived in this step.")
      .def_ro("step", &StepResult::step, "The number of steps taken so far, including this one.")
      .def_ro("failed_ranks", &StepResult::failed_ranks,
              "The initial ranks of the workers that have failed since the previous step.")
      .def_ro("rank", &StepResult::rank, "This worker's rank after the step.")
      .def_ro("workers", &StepResult::workers, "The number of workers after the step.")
      .def_rw("non_finite", &StepResult::non_finite,
              "True if this worker's gradient, or a Mixer's arrays, held a NaN or an infinity.")
      .def_rw("warnings", &StepResult::warnings,
              "The step's warnings, which also go to `warnings.warn`.");
  nb::class_<ParameterOptions>(module, "ParameterOptions",
                               "The hyperparameters of one parameter's local step.")
      .def_ro("lr_factor", &ParameterOptions::lr_factor, "The factor on the learning rate.")
      .def_ro("weight_decay", &ParameterOptions::weight_decay, "The weight decay.")
      .def_ro("momentum", &ParameterOptions::momentum, "The momentum of SGD.");
}

}  // namespace gossip::python
