ebb_add_cmocka_tests(events_test.c reports_test.c)

# The rest hand ebb's output to the programs that people read it with.
if(NOT EBB_HOST_TESTS AND NOT EBB_UNDER_WINE)
  return()
endif()

add_executable(scenes scenes.c)
target_link_libraries(scenes PRIVATE ebb::ebb -pthread)
target_compile_options(scenes PRIVATE -g -O1 -Wno-missing-prototypes)
if(EBB_IS_PLAIN_POSIX)
  target_link_options(scenes PRIVATE -rdynamic)  # That layer can name only exported functions.
endif()

# Node looks for packages beside a script, and they belong in the build folder.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.js *.json *.scm)
foreach(file IN LISTS files)
  configure_file(${file} ${file} COPYONLY)
endforeach()

ebb_add_script_test(diagnostics/install-readers ${CMAKE_CURRENT_SOURCE_DIR}/install-readers)
set_tests_properties(diagnostics/install-readers PROPERTIES FIXTURES_SETUP readers TIMEOUT 600)
foreach(name snapshot timeline profile)
  ebb_add_script_test(diagnostics/${name} node ${name}.test.js $<TARGET_FILE:ebb-scheme>
    ${EBB_LAUNCHER})
  set_tests_properties(diagnostics/${name} PROPERTIES FIXTURES_REQUIRED readers
    ENVIRONMENT IS_PLAIN_POSIX=${EBB_IS_PLAIN_POSIX})
endforeach()
if(NOT EBB_IS_MAIN_FLAVOR)  # The rest are for Linux's probes and debuggers.
  return()
endif()

add_executable(costs costs.c)
target_link_libraries(costs PRIVATE ebb::ebb)
# ebb_parts is first compiled once Valgrind's header is installed. It is never built with ASan.
add_executable(stale stale.c)
add_executable(stale_asan stale.c)
target_link_libraries(stale PRIVATE ebb_parts)
target_link_libraries(stale_asan PRIVATE ebb::ebb -fsanitize=address)
target_compile_options(stale_asan PRIVATE -fsanitize=address)
foreach(target stale stale_asan)
  target_compile_options(${target} PRIVATE -g -O1)
endforeach()
ebb_add_script_test(diagnostics/debuggers node debuggers.test.js)
