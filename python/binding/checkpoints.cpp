// Folders of checkpoints, and the result of loading one.
#include "binding.hpp"

#include <gossip/safetensors.hpp>

#include <nanobind/stl/filesystem.h>

namespace gossip::python {
namespace {

template <TrainerState::Values LoadResult::* Member>
Blobs blobs_of(const LoadResult& result) {
  Blobs blobs;
  for (const auto& [name, text] : result.*Member)
    blobs.emplace(name, nb::bytes(text.data(), text.size()));
  return blobs;
}

/// Reads one entry of `TrainerState::shared`, without verifying the checkpoint's checksums.
std::optional<nb::bytes> read_shared(const std::filesystem::path& checkpoint,
                                     const std::string& name) {
  const SafetensorsFile file(checkpoint / "rank-0.safetensors");
  if (!file.entries().contains("shared/" + name)) return std::nullopt;
  const std::string value = file.bytes("shared/" + name);
  return nb::bytes(value.data(), value.size());
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  nb::class_<LoadResult>(module, "LoadResult",
                         "Describes the checkpoint that `load` has resumed from.")
      .def_ro("path", &LoadResult::path, "The checkpoint's folder.")
      .def_ro("step", &LoadResult::step, "The number of steps taken when it was saved.")
      .def_ro("workers", &LoadResult::workers, "The number of workers when it was saved.")
      .def_rw("exact", &LoadResult::exact,
              "True if training continues bitwise identically to the saved run.")
      .def_rw("warnings", &LoadResult::warnings,
              "Names the damaged checkpoints that were skipped, and why the resume is not exact.")
      .def_prop_ro("shared", &blobs_of<&LoadResult::shared>,
                   "The `shared` values that rank 0 saved.")
      .def_prop_ro(
          "own", &blobs_of<&LoadResult::own>,
          "The `own` values that this worker saved. It is empty if the number of workers changed.");
  module.def("list_checkpoints", &list_checkpoints, "folder"_a);
  module.def("prune_checkpoints", &prune_checkpoints, "folder"_a, "keep"_a);
  module.def("read_shared", &read_shared, "checkpoint"_a, "name"_a);
}

}  // namespace gossip::python
