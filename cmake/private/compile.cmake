# Runs at build time, from a script that sets `command`, `inputs`, `outputs` and `package`. It runs
# the command unless that, and the content of every file involved, is as after the last run.

function(describe result)
  set(text "")
  foreach(file IN LISTS ARGN)
    set(hash "missing")
    if(EXISTS "${file}")
      file(SHA256 "${file}" hash)
    endif()
    string(APPEND text "${hash} ${file}\n")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE compiler_files RELATIVE "${package}" "${package}/*")
list(FILTER compiler_files EXCLUDE REGEX "(^|/)(__pycache__/|\\.)")
list(TRANSFORM compiler_files PREPEND "${package}/")
describe(causes ${inputs} ${compiler_files})
describe(results ${outputs})

set(stamp "${CMAKE_SCRIPT_MODE_FILE}.stamp")
if(EXISTS "${stamp}")
  file(READ "${stamp}" last_run)
  if("${last_run}" STREQUAL "${command}\n${causes}${results}")
    return()
  endif()
endif()

# The compiler leaves unchanged files alone, so their C is not built again.
execute_process(COMMAND ${command} RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "ethosuc failed (${status}): see above.")
endif()
describe(results ${outputs})
file(WRITE "${stamp}" "${command}\n${causes}${results}")
