cmake_minimum_required(VERSION 3.25)
project(fault_tolerant LANGUAGES CXX)

find_package(gossip 0.2 REQUIRED)

add_executable(fault_tolerant fault_tolerant.cpp)
target_link_libraries(fault_tolerant PRIVATE gossip::gossip)
