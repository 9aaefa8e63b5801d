# Sets DTYPE_CODES to the items of a Python dict that maps each dtype's name in abi/dtypes.inc to
# its value in abi/acl_types.h.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${PROJECT_SOURCE_DIR}/abi/acl_types.h ${PROJECT_SOURCE_DIR}/abi/dtypes.inc)
file(READ ${PROJECT_SOURCE_DIR}/abi/acl_types.h acl_types)
file(STRINGS ${PROJECT_SOURCE_DIR}/abi/dtypes.inc dtype_lines REGEX "^ACL_DTYPE")
set(DTYPE_CODES "")
foreach(line IN LISTS dtype_lines)
  string(REGEX MATCH "\\((ACL_[A-Z0-9_]+),.*(\".*\")" _ "${line}")
  set(name ${CMAKE_MATCH_2})
  if(NOT acl_types MATCHES " ${CMAKE_MATCH_1} = ([0-9]+),")
    message(FATAL_ERROR "abi/acl_types.h has no value for the dtype ${name}")
  endif()
  string(APPEND DTYPE_CODES "${name}: ${CMAKE_MATCH_1}, ")
endforeach()
