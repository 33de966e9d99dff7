# find_package(ethosuc) loads this file. docs/cmake.md is the manual.
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "ethosuc needs CMake 3.20 or later, and this is ${CMAKE_VERSION}.")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20...4.1)

include("${CMAKE_CURRENT_LIST_DIR}/private/options.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/private/arguments.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/private/compiler.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/private/library.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/models.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tests.cmake")
_ethosuc_find_compiler()

cmake_policy(POP)
