cmake_minimum_required(VERSION 3.25)
project(plugin LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)

# Only the headers: a plugin takes the library's code from the program that loads it.
add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE gossip::headers)
set_target_properties(plugin PROPERTIES PREFIX "")
