cmake_minimum_required(VERSION 3.25)
project(regression LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(regression regression.cpp)
target_link_libraries(regression PRIVATE gossip::gossip Eigen3::Eigen)
