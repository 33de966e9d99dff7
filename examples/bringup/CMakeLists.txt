# A project of its own, since it links a driver where the other examples link the simulator:
#   cmake -S examples/bringup -B build/bringup -DCMAKE_TOOLCHAIN_FILE=../board/an547.cmake
cmake_minimum_required(VERSION 3.20)
project(ethosu_bringup LANGUAGES C)
enable_testing()

find_package(ethosuc REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../cmake")

# The driver is any library that provides ethosu_driver.h. Its settings are PUBLIC, so that each
# model's header can check them.
add_library(driver STATIC driver/stand_in.c)
target_include_directories(driver PUBLIC driver
                           PRIVATE "${ETHOSUC_RUNTIME_DIR}/include" "${ETHOSUC_RUNTIME_DIR}/ports")
target_compile_definitions(driver PUBLIC ETHOSU55 ETHOSU_MACS=128)
set(ETHOSU_PORT driver)
set(ETHOSU_DRIVER_LIBRARY driver)

add_ethosu_model(checked_shapes SRC ../model/shapes.tflite BOARD corstone-300 SELF_TEST)

add_executable(bringup main.c ../board/startup.c)
target_link_libraries(bringup PRIVATE checked_shapes)
target_link_options(bringup PRIVATE "-T${CMAKE_CURRENT_SOURCE_DIR}/../board/board.ld")
add_ethosu_elf_check(bringup)

add_ethosu_firmware_test(bringup_test BINARY bringup)
