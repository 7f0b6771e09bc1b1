cmake_minimum_required(VERSION 3.25)
project(average LANGUAGES CXX)

set(GOSSIP_URL "" CACHE STRING "The git URL of libgossip")
set(GOSSIP_COMMIT main CACHE STRING "The commit of it to build")

include(FetchContent)
FetchContent_Declare(gossip GIT_REPOSITORY ${GOSSIP_URL} GIT_TAG ${GOSSIP_COMMIT})
FetchContent_MakeAvailable(gossip)

add_executable(average average.cpp)
target_link_libraries(average PRIVATE gossip::gossip)
