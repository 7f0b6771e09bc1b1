#include "binding.hpp"
#include "shutdown.hpp"

#include <gossip/version.hpp>

NB_MODULE(_core, module) {  // NOLINT: the macro's own names and copies
  using namespace gossip;
  namespace nb = nanobind;
  nb::set_leak_warnings(false);  // A script's communicator is usually alive at exit.

  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError", error);
  const nb::exception<PeerError> peer_error(module, "PeerError", error);
  const nb::exception<NonFiniteError> non_finite_error(module, "NonFiniteError", error);
  const nb::exception<WorkerFailure> worker_failure(module, "WorkerFailure", peer_error);
  const nb::exception<TooFewWorkers> too_few_workers(module, "TooFewWorkers", peer_error);
  error.attr("__doc__") = "The base of all errors that the library raises.";
  input_error.attr("__doc__") =
      "An option, argument or file cannot be used. The message names the remedy.";
  non_finite_error.attr("__doc__") =
      "`save` found a NaN or an infinity, and kept the earlier checkpoints.";
  peer_error.attr("__doc__") =
      "A peer failed or timed out. Unless the job continues on failure, that is final.";
  worker_failure.attr("__doc__") =
      "A worker failed during a call that only `retry_on_failure` can repeat.";
  too_few_workers.attr("__doc__") =
      "Fewer than `min_workers` are left. The step has changed nothing, and `save` still works.";
  module.attr("version") = std::string(version());
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&python::note_python_exit));

  python::bind_catalogues(module);
  python::bind_communicator(module);
  python::bind_compressors(module);
  python::bind_exchange(module);
  python::bind_simulation(module);
  python::bind_tensors(module);
  python::bind_options(module);
  python::bind_results(module);
  python::bind_checkpoints(module);
  python::bind_gossipers(module);
  python::bind_snapshots(module);
  python::bind_trained_tensors(module);
  python::bind_transport(module);
}
