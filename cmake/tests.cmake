#[[
add_ethosu_model_test(<name> MODEL <library> [ARGS <argument>...])

Adds a CTest test that simulates a compiled model and compares it with the reference interpreter.
For a bundle it adds `<name>.<member>` for each member. `ARGS` go to `ethosuc verify`.
]]
function(add_ethosu_model_test name)
  _ethosuc_parse("add_ethosu_model_test(${name})" "" "MODEL" "ARGS")
  set(members "")
  if(TARGET "${arg_MODEL}")
    get_target_property(members ${arg_MODEL} ETHOSU_NAMES)
  endif()
  if(members MATCHES "^$|-NOTFOUND$")
    message(FATAL_ERROR "add_ethosu_model_test(${name}): MODEL must name an earlier "
                        "add_ethosu_model or add_ethosu_bundle.")
  endif()
  get_target_property(sources ${arg_MODEL} ETHOSU_SOURCES)
  get_target_property(folder ${arg_MODEL} ETHOSU_OUTPUT_DIR)
  get_target_property(outputs ${arg_MODEL} ETHOSU_OUTPUTS)
  if(NOT outputs MATCHES "\\.tflite(;|$)")
    message(FATAL_ERROR "add_ethosu_model_test(${name}) compares the compiled .tflite with its "
                        "source. Add tflite to the EMIT of ${arg_MODEL}.")
  endif()
  _ethosuc_verify_command(ethosuc)
  list(LENGTH members count)
  foreach(member source IN ZIP_LISTS members sources)
    set(test "${name}")
    if(count GREATER 1)
      set(test "${name}.${member}")
    endif()
    add_test(NAME "${test}" COMMAND ${ethosuc} for-cmake verify "${source}"
                                    "${folder}/${member}.tflite" ${arg_ARGS})
  endforeach()
endfunction()

#[[
add_ethosu_firmware_test(<name> BINARY <executable> [ARGS <argument>...])

Adds a CTest test that runs a program with the simulator as its NPU, and passes if it exits with 0.
A cross-compiled one runs in its `CROSSCOMPILING_EMULATOR`, and needs `ETHOSU_PORT=simulator`.
]]
function(add_ethosu_firmware_test name)
  _ethosuc_parse("add_ethosu_firmware_test(${name})" "" "BINARY" "ARGS")
  if(NOT TARGET "${arg_BINARY}")
    message(FATAL_ERROR "add_ethosu_firmware_test(${name}): BINARY must name an earlier add_executable.")
  endif()
  get_property(emulator TARGET ${arg_BINARY} PROPERTY CROSSCOMPILING_EMULATOR)
  add_test(NAME "${name}" COMMAND ${ETHOSUC_COMMAND} simulate -- ${emulator}
                                  "$<TARGET_FILE:${arg_BINARY}>" ${arg_ARGS})
endfunction()

#[[
add_ethosu_elf_check(<executable> [ARGS <argument>...])

Runs `ethosuc check-elf` after each link of an executable of this folder, and fails the build if a
model or buffer lies where the NPU cannot use it. `ARGS` go to the command, as in `--arena=SYMBOL`.
]]
function(add_ethosu_elf_check name)
  _ethosuc_parse("add_ethosu_elf_check(${name})" "" "" "ARGS")
  if(NOT TARGET "${name}")
    message(FATAL_ERROR "add_ethosu_elf_check(${name}): that must name an earlier add_executable.")
  endif()
  add_custom_command(TARGET ${name} POST_BUILD VERBATIM
                     COMMAND ${ETHOSUC_COMMAND} check-elf --quiet ${arg_ARGS} "$<TARGET_FILE:${name}>")
endfunction()
