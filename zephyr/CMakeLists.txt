# The Zephyr module. docs/zephyr.md is its manual.
if(NOT CONFIG_ETHOSUC)
  return()
endif()

set(_ethosuc_use_locked_wheels TRUE)
include("${CMAKE_CURRENT_LIST_DIR}/../cmake/ethosucConfig.cmake")

# On these boards Zephyr's own RAM and flash are tightly coupled memories, which the NPU cannot
# reach. Knowing the board lets the check after the link see that.
foreach(corstone MPS3_CORSTONE300 MPS3_CORSTONE310 MPS4_CORSTONE320)
  if(CONFIG_SOC_${corstone})
    string(REGEX MATCH "[0-9]+$" number ${corstone})
    set(ETHOSU_BOARD corstone-${number} CACHE STRING "The board, for models that name none")
  endif()
endforeach()

set(ETHOSU_PORT driver)
set(ETHOSU_DRIVER_LIBRARY ethosu_core_driver zephyr_interface)
add_ethosu_runtime()
add_dependencies(ethosuc_runtime zephyr_generated_headers)

foreach(role model arena fast)
  dt_chosen(region PROPERTY "ethosuc,${role}")
  if(region)
    string(TOUPPER ${role} macro)
    zephyr_compile_definitions(ETHOSUC_${macro}_SECTION="ethosuc_${role}")
  endif()
endforeach()
zephyr_linker_sources(SECTIONS sections.ld)

if(CONFIG_ETHOSUC_CHECK_ELF)
  set_property(GLOBAL APPEND PROPERTY extra_post_build_commands COMMAND ${ETHOSUC_COMMAND} check-elf
               --quiet "${ZEPHYR_BINARY_DIR}/${CONFIG_KERNEL_BIN_NAME}.elf")
endif()
