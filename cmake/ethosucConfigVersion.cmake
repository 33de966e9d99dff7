# The package is above this folder in a wheel, and beside it in a checkout.
set(version_file "${CMAKE_CURRENT_LIST_DIR}/../__init__.py")
if(NOT EXISTS "${version_file}")
  set(version_file "${CMAKE_CURRENT_LIST_DIR}/../compiler/ethosuc/__init__.py")
endif()
file(STRINGS "${version_file}" version_line REGEX "^__version__")
string(REGEX MATCH "([0-9]+)[0-9.]+" PACKAGE_VERSION "${version_line}")

if(PACKAGE_FIND_VERSION_RANGE)
  set(relation VERSION_LESS)
  if(PACKAGE_FIND_VERSION_RANGE_MAX MATCHES "INCLUDE")
    set(relation VERSION_LESS_EQUAL)
  endif()
  if(PACKAGE_VERSION VERSION_GREATER_EQUAL PACKAGE_FIND_VERSION_MIN
     AND PACKAGE_VERSION ${relation} PACKAGE_FIND_VERSION_MAX)
    set(PACKAGE_VERSION_COMPATIBLE TRUE)
  endif()
elseif(PACKAGE_FIND_VERSION_MAJOR EQUAL CMAKE_MATCH_1
       AND PACKAGE_VERSION VERSION_GREATER_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
