# Builds the guide's first program outside the tree, in each way that the guide offers.
if(NOT EBB_HOST_TESTS AND NOT EBB_UNDER_WINE)
  return()
endif()

set(ways pkg_config find_package fetch_content subproject amalgamation exports strict_header)
if(EBB_UNDER_WINE)
  list(APPEND ways clang_cl)
endif()
foreach(way IN LISTS ways)
  ebb_add_script_test(package/${way} ${CMAKE_COMMAND} -E env
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CFLAGS=${CMAKE_C_FLAGS} OBJDUMP=${CMAKE_OBJDUMP}
    ${CMAKE_CURRENT_SOURCE_DIR}/run ${way} ${ebb_SOURCE_DIR} ${ebb_BINARY_DIR}
    ${EBB_LAUNCHER})
endforeach()

add_library(every_macro OBJECT every_macro.cc)
target_link_libraries(every_macro PRIVATE ebb::ebb)
add_library(bare OBJECT bare.c)
target_link_libraries(bare PRIVATE ebb::ebb)
