find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12 on, the module uses the stable ABI, and so also loads in later versions. It is
# optimised for speed and not for size, since each step runs its loops over the tensors.
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/catalogues.cpp binding/checkpoints.cpp binding/communicator.cpp binding/compressors.cpp
  binding/exchange.cpp binding/gossipers.cpp binding/module.cpp binding/options.cpp
  binding/results.cpp binding/shutdown.cpp binding/simulation.cpp binding/snapshots.cpp
  binding/tensors.cpp binding/torch_reader.cpp binding/trained_tensors.cpp binding/transport.cpp
  binding/turns.cpp)
if(GOSSIP_HAS_MPI)
  target_sources(_core PRIVATE binding/mpi4py.cpp)
else()
  target_sources(_core PRIVATE binding/mpi4py_absent.cpp)
endif()
gossip_configure(_core)
target_link_libraries(_core PRIVATE gossip::gossip ${mpi_libraries})
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
  UNITY_BUILD ${GOSSIP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION libgossip COMPONENT python)
else()  # only the linters need it, since the tests build a wheel
  set_target_properties(_core PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
