# The library and the program again, with their CUDA sources compiled for the CPU. Only tests link
# these, and they are never installed.
find_package(Boost REQUIRED CONFIG COMPONENTS context)

add_library(emulator STATIC blocks.cpp mpi.cpp runtime.cpp shared_memory.cpp traffic.cpp)
gossip_configure(emulator)
target_include_directories(emulator BEFORE PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(emulator PRIVATE Boost::context MPI::MPI_CXX)

get_property(library_sources GLOBAL PROPERTY gossip_library_CUDA)
get_property(app_sources GLOBAL PROPERTY gossip_app_CUDA)
list(FILTER app_sources EXCLUDE REGEX cublas.cpp)
set_source_files_properties(${library_sources} ${app_sources} PROPERTIES LANGUAGE CXX)

# The kernels report their loads and stores to traffic.cpp. No sanitizer's runtime is linked.
if(NOT GOSSIP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(kernels ${library_sources})
  list(FILTER kernels INCLUDE REGEX "[.]cu$")
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -fsanitize=thread)
  target_compile_definitions(emulator PRIVATE GOSSIP_COUNTS_TRAFFIC)
  set(counts_traffic ON PARENT_SCOPE)
endif()

gossip_assemble_library(gossip_emulated)
target_sources(gossip_emulated PRIVATE ${library_sources})
target_link_libraries(gossip_emulated PUBLIC emulator)

add_library(gossip_app_emulated STATIC ${app_sources} cublas.cpp)
gossip_configure(gossip_app_emulated)
target_link_libraries(gossip_app_emulated
  PUBLIC gossip_app_host gossip_app_training gossip_emulated PRIVATE Eigen3::Eigen)

add_executable(gossip-emulated ${PROJECT_SOURCE_DIR}/apps/main.cpp)
add_executable(gossip-bench-emulated
  $<TARGET_OBJECTS:gossip_bench_host> $<TARGET_OBJECTS:gossip_bench_without_events>)
foreach(program gossip-emulated gossip-bench-emulated)
  gossip_configure(${program})
  target_link_libraries(${program} PRIVATE gossip_app_emulated)
endforeach()

set_source_files_properties(${PROJECT_SOURCE_DIR}/examples/cuda/adamw.cu PROPERTIES LANGUAGE CXX)
add_executable(adamw-emulated ${PROJECT_SOURCE_DIR}/examples/cuda/adamw.cu)
gossip_configure(adamw-emulated)
target_link_libraries(adamw-emulated PRIVATE gossip_emulated)

# What no program of this build may hold is still compiled, and so linted.
get_property(library_stubs GLOBAL PROPERTY gossip_library_ABSENT)
get_property(app_stubs GLOBAL PROPERTY gossip_app_ABSENT)
add_library(other_device_code OBJECT
  ${library_stubs} ${app_stubs} ${PROJECT_SOURCE_DIR}/libgossip/comm/mpi/absent.cpp
  ${PROJECT_SOURCE_DIR}/python/binding/mpi4py_absent.cpp ${PROJECT_SOURCE_DIR}/apps/models/cuda/cublas.cpp)
gossip_configure(other_device_code)
target_compile_definitions(other_device_code PRIVATE GOSSIP_CUDA_LIBRARIES="")
target_link_libraries(other_device_code PRIVATE gossip_app_host emulator)
