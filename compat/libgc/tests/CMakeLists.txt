# The programs are built against Debian's libgc-dev, as any client is, and run under ebb-run.
set(ebb_run ${CMAKE_CURRENT_BINARY_DIR}/../ebb-run)

add_library(libgc_plugin MODULE plugin.c)
foreach(name allocation beside debug extras finalization host marking threads thrift)
  add_executable(libgc_${name}_test ${name}_test.c client.c)
  target_link_libraries(libgc_${name}_test PRIVATE ebb_test_support gc)
  target_compile_definitions(libgc_${name}_test PRIVATE PLUGIN="$<TARGET_FILE:libgc_plugin>")
  add_dependencies(libgc_${name}_test ebb_libgc libgc_plugin)
  ebb_add_test(libgc/${name} ${ebb_run} ${CMAKE_CURRENT_BINARY_DIR}/libgc_${name}_test)
endforeach()

foreach(name w3m poke nix neko ecl guile)
  ebb_add_test(libgc/${name} ${CMAKE_CURRENT_SOURCE_DIR}/client.sh ${ebb_run} ${name})
endforeach()
ebb_add_test(libgc/command python3 ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py
  ${CMAKE_CURRENT_BINARY_DIR}/.. ${ebb_SOURCE_DIR}/docs/libgc.md)
