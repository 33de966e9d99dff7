# For add_subdirectory() and FetchContent. It defines the functions that docs/cmake.md describes.
cmake_minimum_required(VERSION 3.20...4.1)
project(ethosuc LANGUAGES NONE)

set(_ethosuc_use_locked_wheels TRUE)
include("${CMAKE_CURRENT_LIST_DIR}/cmake/ethosucConfig.cmake")
