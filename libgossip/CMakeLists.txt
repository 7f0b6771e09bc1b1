gossip_library(gossip_engine
  algorithms/adpsgd.cpp algorithms/algorithm.cpp algorithms/allreduce.cpp algorithms/catalogue.cpp
  algorithms/choco.cpp algorithms/d2.cpp algorithms/dcd.cpp algorithms/deep_squeeze.cpp
  algorithms/ecd.cpp algorithms/error_feedback.cpp algorithms/exchange.cpp
  algorithms/gradient_tracking.cpp algorithms/local_rule.cpp algorithms/monitor.cpp algorithms/probe.cpp
  algorithms/public_copies.cpp
  algorithms/relay_sum.cpp algorithms/ring.cpp algorithms/round_algorithm.cpp algorithms/sgp.cpp
  algorithms/slowmo.cpp algorithms/state.cpp algorithms/stepsize.cpp algorithms/trade.cpp
  checkpoints/format_1.cpp checkpoints/integrity.cpp
  checkpoints/load.cpp checkpoints/manifest.cpp checkpoints/pool.cpp checkpoints/safetensors_reader.cpp
  checkpoints/safetensors_writer.cpp checkpoints/save.cpp checkpoints/setup.cpp checkpoints/shelf.cpp
  checkpoints/memory_order.cpp
  kernels/backend.cpp kernels/cpu_backend.cpp kernels/descent_kernels.cpp kernels/division.cpp
  transport/cuda_aware.cpp transport/cuda_exit.cpp transport/diagnosis.cpp
  transport/launcher.cpp transport/mpi_engine.cpp transport/mpi_runtime.cpp
  transport/mpi_main_thread.cpp transport/mpi_transport.cpp transport/progress_thread.cpp
  transport/roll_call.cpp transport/scheduler.cpp
  transport/simulate.cpp transport/simulation.cpp transport/transport.cpp
  agreement.cpp ballot.cpp buffers.cpp choices.cpp combinations.cpp communicator.cpp gossiper.cpp group.cpp
  edit_tracker.cpp rendezvous.cpp
  mixer.cpp optimizer.cpp plan.cpp planner.cpp plugin.cpp replica.cpp replica_collectives.cpp
  stepper.cpp subgroups.cpp tensor_agreement.cpp tensors.cpp version.cpp)
target_link_libraries(gossip_engine
  PUBLIC gossip_mixing gossip_compressors
  PRIVATE MPI::MPI_CXX Threads::Threads hwy::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS GOSSIP_VERSION="${PROJECT_VERSION}")
# The algorithms share the names of their hooks, and Highway includes its kernels several times.
gossip_unity_under_sanitizers(gossip_engine EXCLUDE "^algorithms/|descent_kernels|version")
gossip_device_sources(library
  CUDA kernels/cuda/cuda_backend.cpp kernels/cuda/fused_kernel.cu kernels/cuda/fused_pass.cpp
       kernels/cuda/gradient_mask.cu kernels/cuda/norms.cu kernels/cuda/pass_runner.cpp kernels/cuda/ranges.cu
       kernels/cuda/staging_pool.cpp
  ABSENT kernels/cuda/absent.cpp)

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
