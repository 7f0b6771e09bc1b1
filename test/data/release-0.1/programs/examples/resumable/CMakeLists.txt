cmake_minimum_required(VERSION 3.25)
project(resumable LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)

add_executable(resumable resumable.cpp)
target_link_libraries(resumable PRIVATE gossip::gossip)
