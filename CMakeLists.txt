cmake_minimum_required(VERSION 4.4)

file(STRINGS include/ebb.h version REGEX "^#define EBB_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(ebb VERSION ${version} DESCRIPTION "A garbage collector for language runtimes" LANGUAGES C)

option(EBB_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
option(EBB_INSTALL "Install ebb with `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(EBB_HOST_TESTS "Include tests that need C++ or mix ebb with this machine's programs" ON)

# Debian's cross compilers are older, so the code keeps to the part of C23 that GCC 12 has.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16
   AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "ebb needs GCC 16 or later, and this is ${CMAKE_C_COMPILER_VERSION}.")
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_compile_options(-Werror -Wall -Wextra -Wshadow -Wundef -Wpointer-arith -Wwrite-strings
    -Wformat-security "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
  if(NOT EBB_HOST_TESTS)
    add_compile_options(-g1)  # No test runs a debugger then, and line tables compile much faster.
  endif()
endif()

if(CMAKE_C_FLAGS MATCHES EBB_PLAIN_POSIX)
  set(EBB_IS_PLAIN_POSIX 1)
endif()

include(cmake/library.cmake)
if(EBB_INSTALL)
  include(cmake/install.cmake)
endif()

if(EBB_TESTS)
  enable_testing()
  include(cmake/testing.cmake)
  include(cmake/guide.cmake)
  add_subdirectory(tests)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
  file(GLOB compat_lists CONFIGURE_DEPENDS compat/*/CMakeLists.txt)
  foreach(list IN LISTS compat_lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endif()
