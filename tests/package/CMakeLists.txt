# Builds the guide's first program outside the tree, in each way that the guide offers.
if(EBB_HOST_TESTS)
  foreach(way pkg_config find_package fetch_content subproject amalgamation exports strict_header)
    ebb_add_test(package/${way} ${CMAKE_COMMAND} -E env
      CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
      ${CMAKE_CURRENT_SOURCE_DIR}/run ${way} ${ebb_SOURCE_DIR} ${ebb_BINARY_DIR})
  endforeach()
  add_library(every_macro OBJECT every_macro.cc)
  target_link_libraries(every_macro PRIVATE ebb::ebb)
  add_library(bare OBJECT bare.c)
  target_link_libraries(bare PRIVATE ebb::ebb)
elseif(WIN32 AND CMAKE_CROSSCOMPILING)
  foreach(way find_package amalgamation clang_cl)
    ebb_add_test(package/${way} ${CMAKE_COMMAND} -E env
      CC=${CMAKE_C_COMPILER} OBJDUMP=${CMAKE_OBJDUMP} ${CMAKE_CURRENT_SOURCE_DIR}/run-windows ${way}
      ${ebb_SOURCE_DIR} ${ebb_BINARY_DIR} ${CMAKE_CROSSCOMPILING_EMULATOR})
  endforeach()
endif()
