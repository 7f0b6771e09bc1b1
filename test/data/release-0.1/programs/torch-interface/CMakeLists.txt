cmake_minimum_required(VERSION 3.25)
project(interface LANGUAGES CXX)

find_package(gossip 0.1 REQUIRED)
find_package(Torch REQUIRED)  # with its folder in CMAKE_PREFIX_PATH

add_executable(interface interface.cpp)
target_link_libraries(interface PRIVATE gossip::gossip ${TORCH_LIBRARIES})
# conda-forge's LibTorch needs the C++ runtime that came with it.
target_link_directories(interface PRIVATE ${TORCH_INSTALL_PREFIX}/lib)
