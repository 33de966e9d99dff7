# A toolchain file for QEMU's Cortex-M55 board, with arm-none-eabi-gcc.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard -Os -ffunction-sections -fdata-sections")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=rdimon.specs -nostartfiles -Wl,--gc-sections")

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -M mps3-an547 -display none -monitor none
    -serial none -semihosting-config enable=on,target=native -kernel)

# QEMU has no NPU. On a real board, leave this out and set ETHOSU_DRIVER_LIBRARY.
set(ETHOSU_PORT simulator CACHE STRING "What runs the NPU's jobs")
