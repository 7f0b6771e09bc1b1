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

# Use this for code that parses, formats or starts processes. It takes no time to speak of when it
# runs, but its JSON, TOML and command-line templates take long to optimise.
function(gossip_optimise_for_build_time target)
  if(GOSSIP_SANITIZE)
    target_compile_options(${target} PRIVATE -O0)
  else()
    target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  endif()
endfunction()

# Adds the .cpp files of the given folders to a target. Parsing headers and instantiating the same
# templates is most of a file's build time, so with GOSSIP_UNITY each folder is compiled as one
# unit. ALONE and EXCLUDE are patterns for file names without ".cpp": the first are compiled on
# their own, and the second are left out.
function(gossip_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "ALONE;EXCLUDE" "")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GOSSIP_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS given_UNPARSED_ARGUMENTS)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/(${given_EXCLUDE})[.]cpp$")
    target_sources(${target} PRIVATE ${sources})
    list(FILTER sources EXCLUDE REGEX "/(${given_ALONE})[.]cpp$")
    string(MAKE_C_IDENTIFIER "${target}_${folder}" group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# The host code of one part of the library; the arguments are those of gossip_sources. Public
# headers are in include/. Private ones are named from the project's root, as in "core/layout.hpp".
function(gossip_library target)
  add_library(${target} OBJECT)
  gossip_sources(${target} ${ARGN})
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
  foreach(part core topologies mixing compressors engine mpi)
    target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:gossip_${part}>)
  endforeach()
  # Again, since an installed package has no parts.
  target_link_libraries(${target}
    PRIVATE fmt::fmt hwy::hwy ${mpi_libraries} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
endfunction()
