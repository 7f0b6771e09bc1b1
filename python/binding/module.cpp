#include "binding.hpp"
#include "shutdown.hpp"

#include <gossip/version.hpp>

NB_MODULE(_core, module) {  // NOLINT: the macro's own names and copies
  using namespace gossip;
  namespace nb = nanobind;
  nb::set_leak_warnings(false);  // a script's world is usually alive at exit

  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError", error);
  const nb::exception<PeerError> peer_error(module, "PeerError", error);
  const nb::exception<NonFiniteError> non_finite_error(module, "NonFiniteError", error);
  module.attr("version") = std::string(version());
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&python::note_python_exit));

  python::bind_catalogues(module);
  python::bind_communicator(module);
  python::bind_gossipers(module);
  python::bind_tensors(module);
}
