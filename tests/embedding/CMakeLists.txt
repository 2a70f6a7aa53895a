# The code of docs/embedding.md is included as "guide/NAME".
include_directories(${ebb_BINARY_DIR})
enable_language(ASM)

file(GLOB sources CONFIGURE_DEPENDS *_test.c)
include(CheckFunctionExists)
check_function_exists(swapcontext EBB_HAVE_SWAPCONTEXT)
if(NOT EBB_HAVE_SWAPCONTEXT AND NOT WIN32)  # musl
  list(FILTER sources EXCLUDE REGEX "/coroutines_test\\.c$")
endif()
if(EBB_HOST_TESTS OR WIN32)
  list(APPEND sources exceptions_test.cc)
endif()
ebb_add_cmocka_tests(${sources})

if(WIN32)
  target_sources(embedding_generated_test PRIVATE ${EBB_GUIDE}/windows.S)
else()
  string(REPLACE arm64 aarch64 processor ${CMAKE_SYSTEM_PROCESSOR})
  target_sources(embedding_generated_test PRIVATE ${EBB_GUIDE}/${processor}.S)
endif()
if(APPLE)  # Its C names begin with an underscore.
  foreach(name jit_new jit_store jit_poll ebb_new_slow ebb_store_slow ebb_safepoint_slow)
    target_compile_definitions(embedding_generated_test PRIVATE $<$<COMPILE_LANGUAGE:ASM>:${name}=_${name}>)
  endforeach()
elseif(NOT WIN32)
  target_link_options(embedding_generated_test PRIVATE -Wl,-z,noexecstack)
endif()

if(EBB_HOST_TESTS)
  ebb_add_script_test(embedding/ctypes python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/ctypes_test.py
    $<TARGET_FILE:ebb_shared> ${EBB_GUIDE}/binding.py)
endif()

if(EBB_UNDER_QEMU)
  foreach(size 16384 65536)
    ebb_add_test(embedding/pages_${size} ${CMAKE_COMMAND} -E env EXPECTED_PAGE_SIZE=${size}
      ${CMAKE_CROSSCOMPILING_EMULATOR} -p ${size} $<TARGET_FILE:embedding_pages_test>)
  endforeach()
endif()
