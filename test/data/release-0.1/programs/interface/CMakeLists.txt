cmake_minimum_required(VERSION 3.25)
project(interface LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)
if(NOT DEFINED gossip_HAS_CUDA OR NOT TARGET gossip::headers)
  message(FATAL_ERROR "The package lacks gossip_HAS_CUDA or gossip::headers")
endif()

add_executable(interface interface.cpp)
target_link_libraries(interface PRIVATE gossip::gossip MPI::MPI_CXX)
