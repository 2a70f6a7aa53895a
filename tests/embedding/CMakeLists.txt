# The code of docs/embedding.md is included as "guide/NAME".
include_directories(${ebb_BINARY_DIR})
enable_language(ASM)

file(GLOB sources CONFIGURE_DEPENDS *_test.c)
include(CheckFunctionExists)
check_function_exists(swapcontext EBB_HAVE_SWAPCONTEXT)
if(NOT EBB_HAVE_SWAPCONTEXT)  # musl
  list(FILTER sources EXCLUDE REGEX "/coroutines_test\\.c$")
endif()
if(EBB_HOST_TESTS)
  list(APPEND sources exceptions_test.cc)
endif()
ebb_add_cmocka_tests(${sources})

target_sources(embedding_generated_test PRIVATE ${EBB_GUIDE}/${CMAKE_SYSTEM_PROCESSOR}.S)
target_link_options(embedding_generated_test PRIVATE -Wl,-z,noexecstack)

if(EBB_HOST_TESTS)
  ebb_add_test(embedding/ctypes python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/ctypes_test.py
    $<TARGET_FILE:ebb_shared> ${EBB_GUIDE}/binding.py)
endif()

if(CMAKE_CROSSCOMPILING_EMULATOR)
  foreach(size 16384 65536)
    ebb_add_test(embedding/pages_${size} ${CMAKE_COMMAND} -E env EXPECTED_PAGE_SIZE=${size}
      ${CMAKE_CROSSCOMPILING_EMULATOR} -p ${size} $<TARGET_FILE:embedding_pages_test>)
  endforeach()
endif()
