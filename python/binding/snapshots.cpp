// A snapshot lists the objects in a container of containers, such as a PyTorch optimizer's state.
// Comparing their identities shows quickly that none has been added, removed or replaced.
#include "binding.hpp"

namespace gossip::python {
namespace {

/// Returns true if `visit` does for all items, keys and values, down to that depth. Returns false
/// if it meets a container that is neither a list nor a dictionary.
template <int Depth>
bool all_entries(nb::handle container, const auto& visit) {
  const auto visit_value = [&](nb::handle value) {
    if constexpr (Depth == 1) {
      return visit(value);
    } else {
      return visit(value) && all_entries<Depth - 1>(value, visit);
    }
  };
  if (nb::isinstance<nb::dict>(container)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(container.ptr(), &position, &key, &value) != 0;) {
      if (!visit(key) || !visit_value(value)) return false;
    }
    return true;
  }
  if (!nb::isinstance<nb::list>(container)) return false;
  // NOLINTNEXTLINE(*-use-anyofallof): older nanobind's iterators lack the standard traits
  for (const nb::handle item : nb::borrow<nb::list>(container)) {
    if (!visit_value(item)) return false;
  }
  return true;
}

nb::list snapshot(nb::handle containers) {
  nb::list entries;
  all_entries<2>(containers, [&](nb::handle entry) {
    entries.append(entry);
    return true;
  });
  return entries;
}

bool matches_snapshot(nb::handle containers, const nb::list& entries) {
  auto next = entries.begin();
  const auto end = entries.end();
  const auto is_next = [&](nb::handle entry) {
    if (next == end) return false;
    return entry.is(*next++);
  };
  return all_entries<2>(containers, is_next) && next == end;
}

}  // namespace

void bind_snapshots(nb::module_& module) {
  module.def("snapshot", &snapshot, "containers"_a);
  module.def("matches_snapshot", &matches_snapshot, "containers"_a, "snapshot"_a);
}

}  // namespace gossip::python
