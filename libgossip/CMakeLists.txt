gossip_library(gossip_engine
  comm comm/adapter comm/sim backend backend/cpu model optim exchange algorithms config engine checkpoint api
  ALONE "optimizer_kernels|version")
target_link_libraries(gossip_engine
  PUBLIC gossip_mixing gossip_compressors
  PRIVATE Threads::Threads hwy::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(api/version.cpp PROPERTIES
  COMPILE_DEFINITIONS GOSSIP_VERSION="${PROJECT_VERSION}")

# Only this part sees MPI's flags, so builds with another MPI or none share the rest through ccache.
add_library(gossip_mpi OBJECT)
gossip_configure(gossip_mpi)
target_include_directories(gossip_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gossip_mpi PRIVATE gossip_engine fmt::fmt ${mpi_libraries})
if(GOSSIP_HAS_MPI)
  gossip_sources(gossip_mpi comm/mpi EXCLUDE absent)
else()
  target_sources(gossip_mpi PRIVATE comm/mpi/absent.cpp)
endif()

gossip_device_folder(library backend/cuda)

gossip_assemble_library(gossip)
gossip_add_device_code(gossip library)
add_library(gossip::gossip ALIAS gossip)
set_target_properties(gossip PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# For plugins, which take the library's code from the program that loads them.
get_property(header_folders GLOBAL PROPERTY gossip_header_folders)
add_library(gossip_headers INTERFACE)
target_include_directories(gossip_headers INTERFACE "$<BUILD_INTERFACE:${header_folders}>")
target_compile_features(gossip_headers INTERFACE cxx_std_20)
set_target_properties(gossip_headers PROPERTIES EXPORT_NAME headers)
add_library(gossip::headers ALIAS gossip_headers)
