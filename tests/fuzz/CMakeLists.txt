# libFuzzer is clang's, so these are part of the flavours that it builds. `make fuzz` runs them for longer.
if(NOT EBB_HOST_TESTS OR NOT CMAKE_C_COMPILER_ID STREQUAL "Clang" OR CMAKE_C_FLAGS MATCHES "sanitize")
  return()
endif()

set(checks -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
file(GLOB sources CONFIGURE_DEPENDS
  ${ebb_SOURCE_DIR}/src/*/*.c ../support/*.c ../reliability/model/*.c)
# Nothing is disturbed, so that each input replays.
list(FILTER sources EXCLUDE REGEX "disturb\\.c$")
add_library(ebb_fuzzed STATIC ${sources})
target_compile_definitions(ebb_fuzzed PUBLIC EBB_ASSERTIONS=1)
target_include_directories(ebb_fuzzed PUBLIC ${ebb_SOURCE_DIR}/include ${ebb_SOURCE_DIR}/src ..)
target_compile_options(ebb_fuzzed PUBLIC -O1 ${checks})
target_link_libraries(ebb_fuzzed PUBLIC ebb_cmocka m -pthread ${checks})

set(EBB_FUZZ_SECONDS 600 CACHE STRING "How long the target `fuzz` runs each fuzzer")
add_custom_target(fuzz)

function(ebb_add_fuzzer name runs)
  add_executable(${name}_fuzz ${name}_fuzz.c)
  target_link_libraries(${name}_fuzz PRIVATE ebb_fuzzed)
  ebb_add_test(fuzz/${name} ${name}_fuzz -seed=1 -runs=${runs} -len_control=0 ${ARGN})
  add_custom_target(fuzz_${name} ${name}_fuzz -max_total_time=${EBB_FUZZ_SECONDS} -len_control=0
    -verbosity=0 -print_final_stats=1 ${ARGN} USES_TERMINAL)
  add_dependencies(fuzz fuzz_${name})
endfunction()

ebb_add_fuzzer(options 20000 -max_len=64 -dict=${CMAKE_CURRENT_SOURCE_DIR}/options.dict)
ebb_add_fuzzer(types 1000 -max_len=32)
ebb_add_fuzzer(calls 100 -max_len=2048)
