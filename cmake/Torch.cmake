# Defines the target gossip_libtorch if there is a LibTorch. PyTorch's own CMake package is not used,
# since it brings compiler flags, and with CUDA a second search for the toolkit.
set(GOSSIP_TORCH "" CACHE STRING "The folder of LibTorch, or of Python's torch; empty looks in .torch/, and OFF nowhere")
if(GOSSIP_TORCH STREQUAL "")
  set(torch_root ${PROJECT_SOURCE_DIR}/.torch)
else()
  set(torch_root ${GOSSIP_TORCH})
endif()

if(torch_root AND EXISTS ${torch_root}/lib/libtorch.so)
  # The old ABI mangles std::string as "Ss". A module would link to such a library, and fail to load.
  if(EXISTS ${torch_root}/lib/libc10.so)
    file(STRINGS ${torch_root}/lib/libc10.so old_abi_symbol REGEX "^_ZN3c10.*RKSs" LIMIT_COUNT 1)
  endif()
  if(old_abi_symbol)
    message(FATAL_ERROR
      "The PyTorch in ${torch_root} has the old C++ ABI (_GLIBCXX_USE_CXX11_ABI=0), as pip's has up "
      "to version 2.6, so the deep models cannot load it. Install torch 2.7 or later, or point "
      "-DGOSSIP_TORCH at conda-forge's PyTorch or a cxx11-abi LibTorch. -DGOSSIP_TORCH=OFF builds "
      "without the deep models; the Python package works with either ABI.")
  endif()

  add_library(gossip_libtorch INTERFACE)
  target_include_directories(gossip_libtorch SYSTEM INTERFACE
    ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
  # libtorch.so has no symbols, but loads the CUDA half.
  target_link_options(gossip_libtorch INTERFACE LINKER:--no-as-needed LINKER:--allow-shlib-undefined)
  foreach(name torch torch_cpu c10 c10_cuda stdc++)
    if(EXISTS ${torch_root}/lib/lib${name}.so)
      target_link_libraries(gossip_libtorch INTERFACE ${torch_root}/lib/lib${name}.so)
    endif()
  endforeach()
  if(GOSSIP_HAS_CUDA AND EXISTS ${torch_root}/lib/libc10_cuda.so)
    target_link_libraries(gossip_libtorch INTERFACE CUDA::toolkit)
  endif()

  # conda-forge's LibTorch needs its own, newer C++ runtime. A program that loads it late must have
  # started with that one, and with nothing else from that folder.
  set(GOSSIP_TORCH_RUNTIME ${PROJECT_BINARY_DIR}/torch-runtime)
  file(REMOVE_RECURSE ${GOSSIP_TORCH_RUNTIME})
  file(MAKE_DIRECTORY ${GOSSIP_TORCH_RUNTIME})
  foreach(library libstdc++.so.6 libgcc_s.so.1)
    if(EXISTS ${torch_root}/lib/${library})
      file(CREATE_LINK ${torch_root}/lib/${library} ${GOSSIP_TORCH_RUNTIME}/${library} SYMBOLIC)
    endif()
  endforeach()
  message(STATUS "libgossip's LibTorch: ${torch_root}")
elseif(GOSSIP_TORCH)
  message(FATAL_ERROR "GOSSIP_TORCH is ${GOSSIP_TORCH}, which has no lib/libtorch.so")
endif()
