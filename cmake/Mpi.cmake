# Looks for MPI, and sets GOSSIP_HAS_MPI. `mpi_libraries` is what a target links to use it.
set(GOSSIP_MPI AUTO CACHE STRING "Build the MPI transport: AUTO, ON or OFF")
set(GOSSIP_HAS_MPI OFF)
set(mpi_libraries "")

if(GOSSIP_MPI)
  find_package(MPI 3.1 COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    set(GOSSIP_HAS_MPI ON)
    set(mpi_libraries MPI::MPI_CXX)
  elseif(NOT GOSSIP_MPI STREQUAL AUTO)
    message(FATAL_ERROR "GOSSIP_MPI is on, but there is no MPI 3.1 or later; put mpicxx on the PATH")
  endif()
endif()
if(NOT GOSSIP_HAS_MPI AND GOSSIP_BUILD_APPS)
  message(FATAL_ERROR "The programs need MPI 3.1 or later; put mpicxx on the PATH, "
                      "or build only the library with -DGOSSIP_BUILD_APPS=OFF")
endif()
message(STATUS "libgossip's MPI transport: ${GOSSIP_HAS_MPI}")
