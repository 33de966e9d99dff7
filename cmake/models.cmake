#[[
add_ethosu_target(<name> [<target keywords>])

Describes a board once, for the `TARGET` of its models. The name holds in every folder.
]]
function(add_ethosu_target name)
  _ethosuc_parse("add_ethosu_target(${name})" "" "ACCELERATOR;${_ETHOSUC_TARGET_VALUES}"
                 "${_ETHOSUC_TARGET_LISTS}")
  get_property(known GLOBAL PROPERTY "_ethosuc_target_${name}" SET)
  if(known)
    message(FATAL_ERROR "add_ethosu_target(${name}): that name is taken. Choose another.")
  endif()
  set(flags "")
  set(inputs "")
  _ethosuc_add_target_flags()
  set_property(GLOBAL PROPERTY "_ethosuc_target_${name}" TRUE)
  set_property(GLOBAL PROPERTY "_ethosuc_flags_${name}" "${flags}")
  set_property(GLOBAL PROPERTY "_ethosuc_inputs_${name}" "${inputs}")
endfunction()

#[[
add_ethosu_model(<name> SRC <model> [TARGET <target>] [NAME <c_name>] [OUTPUT_DIR <folder>]
                 [DEFINES <macro>...] [<target keywords>] [<option keywords>])

Compiles a `.tflite` or `.tosa` model at build time, into the static library `<name>`.

- `SRC` may be the output of a custom command.
- `TARGET` names an `add_ethosu_target`. Target keywords given here override its own.
- `NAME` is the name of the header and the prefix of C symbols. The default is `<name>` as a C
  identifier.
- `OUTPUT_DIR` is relative to the current binary folder. The default is `<name>.ethosu`. The
  library's `ETHOSU_OUTPUT_DIR` property has its full path.
- `DEFINES` are C macros for the library and all that links it, such as `ETHOSUC_ALIGNMENT=64`.
]]
function(add_ethosu_model name)
  _ethosuc_parse_library(add_ethosu_model "SRC" "")
  if(NOT DEFINED arg_SRC)
    message(FATAL_ERROR "${caller}: give the model as SRC <file>.")
  endif()
  _ethosuc_input_path(source "${arg_SRC}")
  _ethosuc_add_library("${caller}" ${name} "${c_name}" "compile;${source}" "${c_name}" "${source}")
endfunction()

#[[
add_ethosu_bundle(<name> SRCS [<c_name>=]<model>... [<the other keywords of add_ethosu_model>])

Compiles several models into one static library, in which they share an arena. Each is named after
its file unless it is given a name. The bundle's header includes each member's.
]]
function(add_ethosu_bundle name)
  _ethosuc_parse_library(add_ethosu_bundle "" "SRCS")
  if(NOT DEFINED arg_SRCS)
    message(FATAL_ERROR "${caller}: give the models as SRCS <file>...")
  endif()
  set(words bundle)
  set(members "")
  set(sources "")
  foreach(source IN LISTS arg_SRCS)
    if(source MATCHES "^([A-Za-z0-9_]+)=(.+)$")
      set(member "${CMAKE_MATCH_1}")
      set(source "${CMAKE_MATCH_2}")
    else()
      get_filename_component(stem "${source}" NAME_WLE)
      _ethosuc_c_name(member "${caller}" stem "${stem}")
    endif()
    _ethosuc_input_path(source "${source}")
    list(APPEND words "${member}=${source}")
    list(APPEND members "${member}")
    list(APPEND sources "${source}")
  endforeach()
  _ethosuc_add_library("${caller}" ${name} "${c_name}" "${words}" "${members}" "${sources}")
endfunction()

# Sets arg_*, `caller` and `c_name` in a function whose first argument is `name`.
macro(_ethosuc_parse_library function_name own_values own_lists)
  set(caller "${function_name}(${name})")
  set(values ${own_values} TARGET NAME OUTPUT_DIR ACCELERATOR ${_ETHOSUC_TARGET_VALUES}
      ${_ETHOSUC_OPTION_VALUES})
  set(lists ${own_lists} DEFINES ${_ETHOSUC_TARGET_LISTS} ${_ETHOSUC_OPTION_LISTS})
  _ethosuc_parse("${caller}" "${_ETHOSUC_OPTION_SWITCHES}" "${values}" "${lists}")
  _ethosuc_c_name(c_name "${caller}" target "${name}")
  if(DEFINED arg_NAME)
    set(c_name "${arg_NAME}")
  endif()
endmacro()

#[[
add_ethosu_runtime()

Defines the library `ethosuc_runtime`, for firmware that links no model and only loads images.
]]
function(add_ethosu_runtime)
  _ethosuc_add_runtime()
endfunction()
