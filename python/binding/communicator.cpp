#include "binding.hpp"

#include <gossip/launcher.hpp>
#include <gossip/mpi.hpp>

namespace gossip::python {

void bind_communicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def_prop_ro("rank", &Communicator::rank)
      .def_prop_ro("size", &Communicator::size)
      .def_prop_ro("local_rank", &Communicator::local_rank)
      .def_prop_ro("local_size", &Communicator::local_size)
      .def("host", &Communicator::host, "rank"_a)
      .def("set_timeout", &Communicator::set_timeout, "seconds"_a)
      .def("barrier", &Communicator::barrier, WithoutGil())
      .def("split", &Communicator::split, "color"_a, "key"_a = 0, WithoutGil())
      .def(
          "all_gather", [](Communicator& world, double number) { return world.all_gather(number); },
          "number"_a, WithoutGil())
      .def(
          "broadcast",
          [](Communicator& world, std::string text, int root) {
            world.broadcast(text, root);
            return text;
          },
          "text"_a, "root"_a = 0, WithoutGil())
      .def("require_agreement", &Communicator::require_agreement, "facts"_a, WithoutGil());

  module.def("world", &Communicator::world, WithoutGil());
  module.def("join_world", &join_world, "timeout"_a, WithoutGil());
  module.def(
      "from_mpi",
      [](MPI_Fint handle) {
        int started = 0;
        MPI_Initialized(&started);
        if (started == 0)
          throw InputError(
              "mpi4py uses another MPI than libgossip; build both with the same mpicc");
        return from_mpi(MPI_Comm_f2c(handle));
      },
      "handle"_a, WithoutGil());
  module.def("restart_count", &restart_count);
}

}  // namespace gossip::python
