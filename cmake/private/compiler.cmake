# Finds the compiler, or sets it up in the build tree. The results are cache entries, so that they
# reach the folders above an add_subdirectory().

function(_ethosuc_find_compiler)
  get_filename_component(cmake_dir "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/.." REALPATH)
  get_filename_component(root "${cmake_dir}" DIRECTORY)
  set(executable "${ETHOSUC_EXECUTABLE}")
  if(NOT executable AND NOT _ethosuc_use_locked_wheels)
    _ethosuc_find_own_executable(executable "${cmake_dir}")
  endif()

  if(executable)
    execute_process(COMMAND "${executable}" runtime-dir OUTPUT_VARIABLE runtime ENCODING UTF8
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(command "${executable}")
    set(checkout "")
  elseif(EXISTS "${root}/hermetic/launch.py")
    set(checkout "${root}")
    set(runtime "${root}/compiler/ethosuc/runtime")
    _ethosuc_locked_command(command "${root}" compiler)
  else()
    message(FATAL_ERROR "Cannot find the ethosuc command that belongs to ${cmake_dir}. "
                        "Put it on PATH, or pass -DETHOSUC_EXECUTABLE=/path/to/ethosuc.")
  endif()
  set(ETHOSUC_COMMAND "${command}" CACHE INTERNAL "Runs ethosuc")
  set(ETHOSUC_RUNTIME_DIR "${runtime}" CACHE INTERNAL "The C that firmware links")
  set(_ETHOSUC_CHECKOUT "${checkout}" CACHE INTERNAL "Set if the compiler runs on locked wheels")
  _ethosuc_watch_compiler("${runtime}/..")
endfunction()

# Hashes the compiler's files, and has CMake run again when one of them changes.
function(_ethosuc_watch_compiler package)
  get_filename_component(package "${package}" ABSOLUTE)
  file(GLOB_RECURSE files RELATIVE "${package}" "${package}/*")
  list(FILTER files EXCLUDE REGEX "(^|/)(__pycache__/|\\.)")
  list(TRANSFORM files PREPEND "${package}/")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(digest "")
  foreach(file IN LISTS files)
    file(MD5 "${file}" hash)
    string(MD5 digest "${digest}${hash}")
  endforeach()
  set(_ETHOSUC_DIGEST "${digest}" CACHE INTERNAL "Stands for the compiler's files")
endfunction()

# Another installation's command may come first on PATH, so ask each where it belongs.
function(_ethosuc_find_own_executable result cmake_dir)
  file(TO_CMAKE_PATH "$ENV{PATH}" path)
  # In order: PREFIX/lib/pythonX.Y/site-packages, its two forms on Windows, and a checkout.
  foreach(folder "${cmake_dir}/../../../../../bin" "${cmake_dir}/../../../../Scripts"
                 "${cmake_dir}/../../../Scripts" "${cmake_dir}/../.venv/bin" ${path})
    foreach(name ethosuc ethosuc.exe)
      get_filename_component(candidate "${folder}/${name}" ABSOLUTE)
      if(EXISTS "${candidate}")
        execute_process(COMMAND "${candidate}" cmake-dir OUTPUT_VARIABLE own_dir ENCODING UTF8
                        OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
        if("${own_dir}" STREQUAL "${cmake_dir}")
          set(${result} "${candidate}" PARENT_SCOPE)
          return()
        endif()
      endif()
    endforeach()
  endforeach()
endfunction()

# Gives the real executable, since what is on PATH may be a shim, and its version.
function(_ethosuc_find_python result version_result)
  set(names python3 python3.14 python3.13 python3.12 python3.11 python)
  if(ETHOSU_PYTHON)
    set(names "${ETHOSU_PYTHON}")
  elseif(DEFINED ENV{ETHOSU_PYTHON})
    set(names "$ENV{ETHOSU_PYTHON}")
  endif()
  set(probe "import sys\nassert sys.version_info >= (3, 11)\nprint(sys.executable, sys.version, sep=';')")
  foreach(name IN LISTS names)
    execute_process(COMMAND "${name}" -I -Xutf8 -c "${probe}" RESULT_VARIABLE status
                    OUTPUT_VARIABLE answer ENCODING UTF8 ERROR_QUIET)
    if(status EQUAL 0)
      list(POP_FRONT answer python)
      file(TO_CMAKE_PATH "${python}" python)
      set(${result} "${python}" PARENT_SCOPE)
      set(${version_result} "${answer}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  list(JOIN names ", " names)
  message(FATAL_ERROR "ethosuc needs Python 3.11 or later, and tried: ${names}. "
                      "Pass -DETHOSU_PYTHON=/path/to/python3.")
endfunction()

# Installs the wheels of hermetic/<lock_name>.txt, unless the build tree has them already.
function(_ethosuc_locked_command result checkout lock_name)
  set(lock "${checkout}/hermetic/${lock_name}.txt")
  set(folder "${CMAKE_BINARY_DIR}/_ethosuc")
  set(stamp "${folder}/${lock_name}.stamp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${lock}")
  _ethosuc_find_python(python version)
  file(SHA256 "${lock}" lock_hash)
  set(installed "")
  if(EXISTS "${stamp}")
    file(READ "${stamp}" installed)
  endif()
  if(NOT "${installed}" STREQUAL "${lock_hash} ${version}")
    message(STATUS "Installing ethosuc's ${lock_name} wheels in ${folder}")
    file(REMOVE "${stamp}")
    execute_process(COMMAND "${python}" -I -B -Xutf8 "${checkout}/hermetic/install.py" "${lock}"
                            "${folder}/${lock_name}" COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE "${stamp}" "${lock_hash} ${version}")
  endif()
  # The prefix keeps bytecode out of the source tree.
  set(${result} "${python}" -I -S -Xutf8 "-Xpycache_prefix=${folder}/bytecode"
      "${checkout}/hermetic/launch.py" "${folder}/${lock_name}" -- main PARENT_SCOPE)
endfunction()

# The reference interpreters are a large download, so only the first test asks for them.
function(_ethosuc_verify_command result)
  set(command "${ETHOSUC_COMMAND}")
  if(_ETHOSUC_CHECKOUT)
    _ethosuc_locked_command(command "${_ETHOSUC_CHECKOUT}" verify)
  endif()
  set(${result} "${command}" PARENT_SCOPE)
endfunction()
