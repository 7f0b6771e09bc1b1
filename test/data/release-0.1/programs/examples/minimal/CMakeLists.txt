cmake_minimum_required(VERSION 3.25)
project(minimal LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)

add_executable(minimal minimal.cpp)
target_link_libraries(minimal PRIVATE gossip::gossip)
