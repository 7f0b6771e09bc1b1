cmake_minimum_required(VERSION 3.25)
project(two_teams LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)

add_executable(two_teams two_teams.cpp)
target_link_libraries(two_teams PRIVATE gossip::gossip MPI::MPI_CXX)
