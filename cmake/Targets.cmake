# The flags of every target in this project. All are private, so none reaches a user's own code.
function(gossip_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # Without contraction to FMA, every instruction set rounds alike and so gives the same bits.
  set(flags -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -ffp-contract=off)
  list(APPEND flags $<$<CONFIG:>:-O3>)  # where a parent project has no build type
  if(GOSSIP_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(GOSSIP_SANITIZE)
    list(APPEND flags -fsanitize=${GOSSIP_SANITIZE} -fno-sanitize-recover=all
         -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
    target_link_options(${target} PUBLIC -fsanitize=${GOSSIP_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# Instrumenting the same templates in every file is most of a sanitizer build's time. So there the
# target's sources are compiled as one unit per folder, except for those that match EXCLUDE.
function(gossip_unity_under_sanitizers target)
  if(NOT GOSSIP_SANITIZE)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 unity "" EXCLUDE "")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  if(unity_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${unity_EXCLUDE}")
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# The host code of one folder of the library.
# Public headers are in include/; private ones are named from the
# project's root, as in "core/layout.hpp".
function(gossip_library target)
  add_library(${target} OBJECT ${ARGN})
  gossip_configure(${target})
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt)
  set_property(GLOBAL APPEND PROPERTY gossip_header_folders ${CMAKE_CURRENT_SOURCE_DIR}/include)
endfunction()

# A whole library, but for its device code: the real one, or the tests' emulated one.
function(gossip_assemble_library target)
  add_library(${target})
  gossip_configure(${target})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  foreach(part core topologies mixing compressors engine)
    target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:gossip_${part}>)
  endforeach()
  # Again, since an installed package has no parts.
  target_link_libraries(${target}
    PRIVATE fmt::fmt hwy::hwy MPI::MPI_CXX ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
endfunction()
