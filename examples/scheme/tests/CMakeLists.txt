set(check sh ${CMAKE_CURRENT_SOURCE_DIR}/check.sh)
set(scheme ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:ebb-scheme>)
find_program(EBB_GUILE NAMES guile guile-3.0)

function(scheme_test name mode file options)
  cmake_path(ABSOLUTE_PATH file)
  ebb_add_test(scheme/${name} ${check} ${mode} ${file} env EBB_OPTIONS=${options} ${scheme})
endfunction()

# NAME.out holds what NAME.scm prints. Small programs collect at every safepoint; for the others,
# `stress` is as low as lets them finish in a few seconds.
function(scheme_program file stress)
  cmake_path(ABSOLUTE_PATH file)
  cmake_path(GET file STEM name)
  scheme_test(${name}_prints_its_output output ${file} "")
  scheme_test(${name}_prints_the_same_under_verify output ${file} verify=on)
  scheme_test(${name}_prints_the_same_under_stress moving ${file} stress=${stress},verify=on)
  if(EBB_IS_MAIN_FLAVOR AND NOT ARGN STREQUAL NOT_IN_GUILE)
    set(test scheme/${name}_prints_the_same_in_guile)
    ebb_add_test(${test} ${check} output ${file}
      env LC_ALL=C.UTF-8 ${EBB_GUILE} --no-auto-compile --r7rs)
    set_tests_properties(${test} PROPERTIES DISABLED $<NOT:$<BOOL:${EBB_GUILE}>>)
  endif()
endfunction()

# The interpreter has one thread, so one program beside a collector thread is enough here.
if(CMAKE_C_FLAGS MATCHES "sanitize=thread")
  scheme_test(trees_prints_its_output output ../programs/trees.scm "")
  return()
endif()

if(EBB_HOST_TESTS OR WIN32)
  scheme_program(../programs/algebra.scm 20011)
  scheme_program(../programs/cache.scm 10007)
  scheme_program(../programs/demo.scm 50021)
  scheme_program(../programs/sort.scm 20011)
  scheme_program(../programs/trees.scm 20011)
  scheme_program(depth.scm 100003)
  scheme_program(structures.scm 100003 NOT_IN_GUILE)
else()  # Under a sanitizer or an emulator, all of those would take minutes.
  scheme_test(trees_prints_its_output output ../programs/trees.scm "")
  scheme_test(depth_prints_its_output output depth.scm "")
  scheme_test(structures_prints_its_output output structures.scm "")
endif()
scheme_program(data.scm 1)
scheme_program(forms.scm 1)
scheme_program(numbers.scm 1)
scheme_program(unicode.scm 1 NOT_IN_GUILE)
scheme_program(weak.scm 1 NOT_IN_GUILE)

scheme_test(tail_calls_take_no_stack output tail.scm "")
scheme_test(dropped_symbols_are_collected output symbols.scm heap_max=16M)
scheme_test(errors_name_their_cause errors errors.txt heap_max=32M)
scheme_test(awkward_sources_are_read_or_refused files - "")
