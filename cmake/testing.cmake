# What every test is made with.

set(EBB_TEST_TIMEOUT 120 CACHE STRING "Seconds after which a test counts as hung")
set(EBB_CMOCKA_SOURCE "" CACHE PATH "cmocka's source, for a target that has no cmocka installed")

if(EBB_HOST_TESTS OR WIN32)
  enable_language(CXX)
endif()

# Some tests run no code of the library's, such as those of the models. One flavour has them.
if(EBB_HOST_TESTS AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(EBB_IS_MAIN_FLAVOR ON)
endif()

if(EBB_CMOCKA_SOURCE)
  add_library(ebb_cmocka STATIC ${EBB_CMOCKA_SOURCE}/src/cmocka.c)
  target_include_directories(ebb_cmocka SYSTEM PUBLIC ${EBB_CMOCKA_SOURCE}/include)
  target_compile_definitions(ebb_cmocka PRIVATE
    HAVE_GCC_THREAD_LOCAL_STORAGE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H
    "$<IF:$<BOOL:${WIN32}>,HAVE_IO_H,HAVE_SIGLONGJMP;HAVE_STRSIGNAL>")
  target_compile_options(ebb_cmocka PRIVATE -w)
else()
  find_library(EBB_CMOCKA_LIBRARY cmocka)
  if(NOT EBB_CMOCKA_LIBRARY)
    message(FATAL_ERROR "The tests need cmocka: install libcmocka-dev, or pass -DEBB_TESTS=OFF.")
  endif()
  find_path(EBB_CMOCKA_HEADERS cmocka.h REQUIRED)
  add_library(ebb_cmocka INTERFACE)
  target_include_directories(ebb_cmocka SYSTEM INTERFACE ${EBB_CMOCKA_HEADERS})
  target_link_libraries(ebb_cmocka INTERFACE ${EBB_CMOCKA_LIBRARY})
endif()

# The library again, file by file and with assertions, so that a test can call its internals.
file(GLOB parts CONFIGURE_DEPENDS ${ebb_SOURCE_DIR}/src/*/*.c)
add_library(ebb_parts STATIC ${parts})
ebb_compile_as_library(ebb_parts)
target_include_directories(ebb_parts INTERFACE ${ebb_SOURCE_DIR}/include ${ebb_SOURCE_DIR}/src)
target_compile_options(ebb_parts PUBLIC -UNDEBUG)
target_compile_definitions(ebb_parts PUBLIC EBB_ASSERTIONS=1)
target_link_libraries(ebb_parts PUBLIC ${EBB_SYSTEM_LIBRARIES})

file(GLOB support CONFIGURE_DEPENDS ${ebb_SOURCE_DIR}/tests/support/*.c)
add_library(ebb_test_support STATIC ${support})
target_include_directories(ebb_test_support PUBLIC ${ebb_SOURCE_DIR}/tests)
target_link_libraries(ebb_test_support PUBLIC ebb_parts ebb_cmocka m -pthread)
target_compile_definitions(ebb_test_support PUBLIC
  $<$<BOOL:${EBB_UNDER_QEMU}>:TESTS_ARE_EMULATED>)

if(EBB_SIMULATES_LARGE_PAGES OR (EBB_HOST_TESTS AND CMAKE_SYSTEM_NAME STREQUAL "Linux"))
  add_library(large_pages MODULE ${ebb_SOURCE_DIR}/tests/pages/large_pages.c)
endif()

# Tests of what only some systems have.
if(WIN32)
  set(EBB_LEFT_OUT "heap/sharing|host/fork")
elseif(APPLE)  # Its linker has no --wrap.
  set(EBB_LEFT_OUT "heap/sharing|host/(fork|windows)|reliability/(limits|faults|mix|tight_map)")
else()
  set(EBB_LEFT_OUT "host/windows")
endif()

set(large_pages_environment LD_PRELOAD=$<TARGET_FILE:large_pages> EXPECTED_PAGE_SIZE=16384)
if(EBB_SIMULATES_LARGE_PAGES)
  set(EBB_LAUNCHER env ${large_pages_environment})
else()
  set(EBB_LAUNCHER ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()

# ebb_add_script_test(NAME COMMAND...): a test that cannot hang the run. Its command is one of this
# machine's programs, which starts ebb's through EBB_LAUNCHER.
function(ebb_add_script_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${EBB_TEST_TIMEOUT})
endfunction()

# The same, for a command that runs as a whole on the target.
function(ebb_add_test name)
  ebb_add_script_test(${name} ${ARGN})
  if(EBB_UNDER_QEMU)
    # qemu keeps a record for each reserved page: half a second for a heap of default size.
    set_tests_properties(${name} PROPERTIES ENVIRONMENT EBB_OPTIONS=heap_max=256M)
  elseif(EBB_SIMULATES_LARGE_PAGES)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${large_pages_environment}")
  endif()
endfunction()

# Makes tests/FOLDER/NAME_test.c into the target FOLDER_NAME_test and the test FOLDER/NAME.
function(ebb_add_cmocka_tests)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    string(REGEX REPLACE ".*/([^/]+/[^/]+)_test\\.c+$" "\\1" name ${source})
    if(name MATCHES "^(${EBB_LEFT_OUT})$")
      continue()
    endif()
    string(REPLACE "/" "_" target ${name}_test)
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE ebb_test_support)
    ebb_add_test(${name} ${target})
  endforeach()
endfunction()

# Sends every call to these functions, from another file, to the target's wrappers:
# see tests/reliability/wrap.h.
function(ebb_wrap target)
  if(APPLE OR NOT TARGET ${target})
    return()
  endif()
  list(TRANSFORM ARGN PREPEND "LINKER:--wrap=")
  target_link_options(${target} PUBLIC ${ARGN})
endfunction()
