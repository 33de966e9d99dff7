# For the host:      cmake -S examples -B build/host
# For a Cortex-M55:  cmake -S examples -B build/m55 -DCMAKE_TOOLCHAIN_FILE=board/an547.cmake
# Then `cmake --build` and `ctest --test-dir` that folder.
cmake_minimum_required(VERSION 3.20)
project(ethosu_examples LANGUAGES C)
enable_testing()

set(ETHOSU_ACCELERATOR ethos-u55-128 CACHE STRING "The NPU. Try ethos-u85-256")
find_package(ethosuc REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../cmake")

# What the programs need: the sample pictures and, off the host, a way to start.
add_library(board INTERFACE)
target_include_directories(board INTERFACE model)
if(CMAKE_CROSSCOMPILING)
  target_sources(board INTERFACE board/startup.c)
  target_link_options(board INTERFACE "-T${CMAKE_CURRENT_SOURCE_DIR}/board/board.ld")
endif()

add_subdirectory(classifier)
add_subdirectory(bundle)
add_subdirectory(camera)
