find_package(doctest 2.4 REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_library(test_support OBJECT)
gossip_sources(test_support support ALONE suite EXCLUDE main) # suite.cpp holds doctest's implementation.
gossip_configure(test_support)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_support PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS GOSSIP_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(test_support PUBLIC
  gossip::headers doctest::doctest Eigen3::Eigen fmt::fmt hwy::hwy nlohmann_json::nlohmann_json)

# Sources that several suites link, so that each is compiled and linted once.
function(gossip_test_objects target)
  add_library(${target} OBJECT ${ARGN})
  gossip_configure(${target})
  target_link_libraries(${target} PRIVATE test_support)
endfunction()

gossip_test_objects(test_main support/main.cpp)
gossip_test_objects(tests_of_transports libgossip/join_test.cpp libgossip/transport_test.cpp)
gossip_test_objects(tests_of_devices libgossip/resume_test.cpp libgossip/trajectories_test.cpp
  libgossip/buckets_test.cpp libgossip/outer_test.cpp libgossip/failure_test.cpp
  libgossip/halves_test.cpp libgossip/own_transport_test.cpp
  libgossip/skip_flag_test.cpp libgossip/warnings_test.cpp libgossip/averaging_test.cpp
  libgossip/memory_use_test.cpp)
gossip_test_objects(tests_of_extensions libgossip/own_algorithm_test.cpp
  libgossip/tensor_compressor_test.cpp ../examples/algorithm/lead.cpp)

# Stands in for a suite that this build lacks, so that CTest lists it as skipped. Unless it is
# OPTIONAL, it fails in CI.
function(gossip_missing_suite name reason)
  set(script "echo 'skipped: ${name}: ${reason}'")
  if(NOT OPTIONAL IN_LIST ARGN)
    string(APPEND script " && test -z \"$CI\"")
  endif()
  add_test(NAME ${name} COMMAND sh -c "${script} && exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# A suite is the tests of one folder. CI also runs the label "memory" under ASan and UBSan, and
# "threads" under TSan. `scripts/test --quick` runs "quick". The targets named after the labels
# build what those need.
add_custom_target(quick_suites)
add_custom_target(memory_suites DEPENDS gossip_program example_plugin)
add_custom_target(threads_suites DEPENDS test_mpi)
function(gossip_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" "SOURCES;LABELS")
  add_executable(test_${name} ${suite_SOURCES})
  gossip_configure(test_${name})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ${GOSSIP_UNITY} UNITY_BUILD_BATCH_SIZE 6)
  target_link_libraries(test_${name} PRIVATE test_main test_support gossip::gossip)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "${suite_LABELS}" TIMEOUT 1800)
  foreach(label quick memory threads)
    if(label IN_LIST suite_LABELS)
      add_dependencies(${label}_suites test_${name})
    endif()
  endforeach()
endfunction()

gossip_suite(core LABELS quick memory SOURCES core/kernels_test.cpp core/random_test.cpp core/text_test.cpp)
gossip_suite(graphs LABELS quick memory SOURCES topologies/edge_list_test.cpp topologies/topology_test.cpp
  mixing/analysis_test.cpp mixing/matrix_file_test.cpp mixing/mixing_test.cpp
  mixing/link_failures_test.cpp topologies/equitopo_test.cpp)
gossip_suite(compressors LABELS quick memory SOURCES
  compressors/compressor_test.cpp compressors/twin_test.cpp)
gossip_suite(library LABELS quick memory threads SOURCES
  libgossip/bad_input_test.cpp libgossip/dense_test.cpp
  libgossip/asynchronous_test.cpp libgossip/baselines_test.cpp
  libgossip/checkpoint_test.cpp libgossip/mixer_test.cpp libgossip/optimizer_test.cpp
  libgossip/edits_test.cpp libgossip/pass_test.cpp libgossip/simulator_test.cpp)
target_link_libraries(test_library PRIVATE tests_of_devices)
# Under TSan this takes as long as the library's suite, so the two run side by side.
gossip_suite(communication LABELS quick memory threads SOURCES libgossip/invariants_test.cpp
  libgossip/neighbour_exchange_test.cpp libgossip/simulator_cost_test.cpp
  libgossip/threads_test.cpp libgossip/unreliable_links_test.cpp)
target_link_libraries(test_communication PRIVATE tests_of_transports)
# It is slow under TSan, where the library's suite already makes the same calls.
gossip_suite(life_cycle LABELS quick memory SOURCES libgossip/life_cycle_test.cpp)
# It registers algorithms, which the other suites would count as built-in ones.
gossip_suite(extensions LABELS quick memory)
target_link_libraries(test_extensions PRIVATE tests_of_extensions)
gossip_suite(failure_sweep LABELS quick memory SOURCES libgossip/failure_sweep_test.cpp)
# In a full run it is the longest suite, since it injects a failure at every call.
set_tests_properties(failure_sweep PROPERTIES TIMEOUT 3600 COST 1000)
gossip_suite(stepsize LABELS measures SOURCES libgossip/consensus_test.cpp libgossip/stepsize_test.cpp)
gossip_suite(apps LABELS memory SOURCES apps/model_test.cpp apps/training_test.cpp fuzz/parsers.cpp
  fuzz/replay_test.cpp)
target_link_libraries(test_apps PRIVATE gossip_app)
if(TARGET gossip_libtorch)
  gossip_suite(torch SOURCES libgossip/torch_test.cpp)
  target_link_libraries(test_torch PRIVATE gossip_libtorch)
else()
  gossip_missing_suite(torch "there is no LibTorch")
endif()

# The transport's suite again, on real ranks, and what only they can show.
add_executable(test_mpi libgossip/mpi_main.cpp libgossip/mpi_test.cpp libgossip/shared_window_test.cpp)
gossip_configure(test_mpi)
target_link_libraries(test_mpi PRIVATE tests_of_transports test_support gossip::gossip MPI::MPI_CXX)

# One suite, on the emulator and on a real GPU. The latter is skipped where there is none.
add_subdirectory(emulator)
set(gpu_suite cuda/kernels_test.cpp cuda/main.cpp cuda/model_test.cpp cuda/passes_test.cpp
  cuda/streams_test.cpp)
add_executable(test_emulated ${gpu_suite}
  cuda/capture_test.cpp cuda/counts_test.cpp cuda/memory_test.cpp cuda/waiting_test.cpp)
gossip_configure(test_emulated)
target_link_libraries(test_emulated PRIVATE tests_of_devices tests_of_extensions test_support gossip_app_emulated)
add_test(NAME emulated COMMAND test_emulated)
if(counts_traffic)
  add_executable(test_traffic cuda/main.cpp cuda/traffic_test.cpp)
  gossip_configure(test_traffic)
  target_link_libraries(test_traffic PRIVATE test_support gossip_emulated)
  add_test(NAME traffic COMMAND test_traffic)
elseif(NOT GOSSIP_SANITIZE)
  gossip_missing_suite(traffic "the emulator counts memory traffic only with g++")
endif()
if(GOSSIP_HAS_CUDA)
  add_executable(test_cuda ${gpu_suite})
  gossip_configure(test_cuda)
  set_target_properties(test_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(test_cuda PRIVATE tests_of_devices tests_of_extensions test_support gossip_app
    CUDA::cudart_static)
  add_test(NAME cuda COMMAND test_cuda)
  set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)
else()
  gossip_missing_suite(cuda "this build has no CUDA" OPTIONAL)
  gossip_missing_suite(sass_test "this build has no CUDA" OPTIONAL)
endif()

foreach(source programs/lifetime_host.cpp programs/mpi_host.cpp
    ../examples/minimal/minimal.cpp ../examples/resumable/resumable.cpp
    ../examples/fault-tolerant/fault_tolerant.cpp)
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  gossip_configure(${program})
  target_link_libraries(${program} PRIVATE gossip::gossip)
endforeach()
target_link_libraries(lifetime_host PRIVATE MPI::MPI_CXX)
target_link_libraries(mpi_host PRIVATE MPI::MPI_CXX)
add_executable(gpu_host programs/gpu_host.cpp)
gossip_configure(gpu_host)
target_link_libraries(gpu_host PRIVATE gossip_emulated MPI::MPI_CXX)

# The plugin that the manual shows. It takes the library's symbols from the program.
add_library(example_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/plugin/plugin.cpp)
gossip_configure(example_plugin)
set_target_properties(example_plugin PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(example_plugin PRIVATE gossip::headers)

# The other examples are built as their own projects, by package_test. This is for the linters.
add_library(other_examples OBJECT EXCLUDE_FROM_ALL ../examples/eigen/regression.cpp
  ../examples/fetch-content/average.cpp ../examples/mpi-host/two_teams.cpp)
gossip_configure(other_examples)
target_link_libraries(other_examples PRIVATE gossip::headers Eigen3::Eigen MPI::MPI_CXX)
if(TARGET gossip_libtorch)
  add_library(torch_example OBJECT EXCLUDE_FROM_ALL ../examples/libtorch/classifier.cpp)
  gossip_configure(torch_example)
  target_link_libraries(torch_example PRIVATE gossip::headers gossip_libtorch)
endif()

# These drive the built programs as a user would, alone and under mpirun. A suite runs ALONE if it
# compares times, or if its ranks poll for each other for so long that a neighbour would slow both.
function(gossip_program_suite name label)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/programs
           COMMAND ${Python3_EXECUTABLE} -B runner.py ${name})
  set_tests_properties(${name} PROPERTIES LABELS "${label}" TIMEOUT 3000 SKIP_RETURN_CODE 77 ENVIRONMENT
    "GOSSIP_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};GOSSIP_MPIRUN=${MPIEXEC_EXECUTABLE}")
  if(ALONE IN_LIST ARGN)
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endif()
endfunction()

gossip_program_suite(train_test programs)
gossip_program_suite(bad_input_test "programs;memory")
gossip_program_suite(transport_test "programs;threads" ALONE)
gossip_program_suite(mpi_test programs ALONE)
gossip_program_suite(baselines_test programs)
gossip_program_suite(plugin_test programs)
gossip_program_suite(report_test programs)
gossip_program_suite(factors_test programs)
gossip_program_suite(paper_test measures)
gossip_program_suite(tensorboard_test measures)
gossip_program_suite(table_test "programs;memory")
gossip_program_suite(data_test "programs;memory")
gossip_program_suite(compat_test programs)
gossip_program_suite(resume_test programs ALONE)
gossip_program_suite(release_test "programs;memory")
gossip_program_suite(launch_test programs)
gossip_program_suite(failure_test "programs;memory")
gossip_program_suite(graph_test "programs;memory")
gossip_program_suite(lifetime_test programs)
gossip_program_suite(setup_test programs)
gossip_program_suite(consensus_test programs)
gossip_program_suite(convex_test programs)
gossip_program_suite(gpu_test programs)
gossip_program_suite(cublas_test programs)
gossip_program_suite(bench_test programs)
if(GOSSIP_HAS_CUDA)
  gossip_program_suite(sass_test programs)
endif()
# Sampled unless GOSSIP_FULL is set, and left out under sanitizers. "ranks" also run on MPICH.
gossip_program_suite(accuracy_test measures ALONE)
gossip_program_suite(network_test measures ALONE)
gossip_program_suite(deep_test measures)
gossip_program_suite(gpt_test measures)
gossip_program_suite(gpu_check_test measures)
gossip_program_suite(recovery_test "measures;ranks" ALONE)
gossip_program_suite(ulfm_test measures ALONE)
gossip_program_suite(slurm_test "measures;ranks")
gossip_program_suite(sweep_test "measures;ranks")
gossip_program_suite(stragglers_test measures ALONE)
gossip_program_suite(package_test measures)
gossip_program_suite(release_programs_test measures)
gossip_program_suite(python_test measures)
gossip_program_suite(torchrun_test measures)
gossip_program_suite(quickstart_test measures)
gossip_program_suite(skips_test measures)
# Two private Slurm clusters give out the same job numbers, and their MPI jobs then collide.
set_tests_properties(slurm_test ulfm_test sweep_test release_programs_test PROPERTIES RESOURCE_LOCK slurm)
# The longest suites start first, so that none of them ends alone on a machine without past timings.
set_tests_properties(python_test torchrun_test quickstart_test emulated train_test PROPERTIES COST 1000)
