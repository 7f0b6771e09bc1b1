add_library(gossip_bench_host OBJECT
  device_step.cpp device_stopwatch.cpp kernels.cpp main.cpp overlap.cpp plain_loop.cpp scaling.cpp
  step.cpp table.cpp workload.cpp)
gossip_configure(gossip_bench_host)
target_include_directories(gossip_bench_host PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gossip_bench_host PRIVATE gossip_app_host CLI11::CLI11)
set_source_files_properties(plain_loop.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast")

add_library(gossip_bench_without_events OBJECT event_clock_absent.cpp)
gossip_configure(gossip_bench_without_events)
target_include_directories(gossip_bench_without_events PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gossip_bench_without_events PRIVATE gossip::headers)

add_executable(gossip-bench)
gossip_configure(gossip-bench)
target_link_libraries(gossip-bench PRIVATE gossip_bench_host gossip_app)
if(GOSSIP_HAS_CUDA)
  target_sources(gossip-bench PRIVATE event_clock.cpp)
  target_include_directories(gossip-bench PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(gossip-bench PRIVATE CUDA::cudart_static)
else()
  target_link_libraries(gossip-bench PRIVATE gossip_bench_without_events)
endif()
