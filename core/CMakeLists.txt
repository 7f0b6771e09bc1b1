gossip_library(gossip_core allocator.cpp buffer.cpp catalogue.cpp checksum.cpp device.cpp layout.cpp
               output_file.cpp spec.cpp table_file.cpp team.cpp text.cpp text_file.cpp
               vector_kernels.cpp)
target_link_libraries(gossip_core PRIVATE hwy::hwy Threads::Threads ZLIB::ZLIB)
gossip_device_sources(library
  CUDA cuda/runtime.cpp cuda/stream_memory.cpp cuda/tiling.cpp ABSENT cuda/absent.cpp)
