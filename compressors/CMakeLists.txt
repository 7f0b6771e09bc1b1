gossip_library(gossip_compressors catalogue.cpp codec.cpp compressor.cpp built_in.cpp dense.cpp
               ints.cpp qsgd.cpp randk.cpp rotated_sign.cpp sign.cpp topk.cpp host/bit_kernels.cpp
               host/block_scales.cpp host/half_kernels.cpp host/int_kernels.cpp
               host/rotation_kernels.cpp host/select_kernels.cpp host/top_selection.cpp)
target_link_libraries(gossip_compressors PUBLIC gossip_core PRIVATE hwy::hwy)
gossip_device_sources(library
  CUDA cuda/device_codec.cpp cuda/planes.cu cuda/radix_select.cu cuda/randk.cu cuda/topk.cu)
