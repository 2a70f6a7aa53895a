file(GLOB tests CONFIGURE_DEPENDS *_test.c)
ebb_add_cmocka_tests(${tests})
ebb_wrap(reliability_tight_map_test weak_read)

file(GLOB model CONFIGURE_DEPENDS model/*.c)
add_library(ebb_model OBJECT ${model})
target_link_libraries(ebb_model PUBLIC ebb_test_support)
ebb_wrap(ebb_model carrier_park carrier_resume carrier_hold_still carrier_move_on bell_wake bell_listen claim_take stack_publish discover
  ephemeron_await scan_special remember_change page_set_flags
  stack_grow sparse_add entry_add young_start)
target_link_libraries(reliability_model_test PRIVATE ebb_model)
add_executable(soak soak.c)
target_link_libraries(soak PRIVATE ebb_model)

if(TARGET reliability_faults_test)
  add_library(ebb_refusing_system OBJECT system.c)
  target_link_libraries(ebb_refusing_system PUBLIC ebb_test_support)
  ebb_wrap(ebb_refusing_system mmap munmap mprotect madvise malloc calloc realloc aligned_alloc
    posix_memalign free pthread_create pthread_join pthread_getattr_np fopen
    sysconf getauxval sched_getaffinity)
  if(NOT CMAKE_C_FLAGS MATCHES EBB_PLAIN_POSIX)
    ebb_wrap(ebb_refusing_system pthread_setspecific)
  endif()
  target_link_libraries(reliability_faults_test PRIVATE ebb_refusing_system)
  target_link_libraries(reliability_limits_test PRIVATE ebb_refusing_system)
  target_sources(reliability_limits_test PRIVATE jobs.c)
endif()
add_executable(scale scale.c jobs.c)
target_link_libraries(scale PRIVATE ebb_test_support)

if(TARGET reliability_mix_test)
  file(GLOB mix CONFIGURE_DEPENDS mix/*.c)
  add_library(ebb_mix OBJECT ${mix})
  target_link_libraries(ebb_mix PUBLIC ebb_test_support)
  ebb_wrap(ebb_mix pacer_finish entry_cursor_next entry_cursor_next_judged scan_object pause_release)
  target_link_libraries(reliability_mix_test PRIVATE ebb_mix)
  add_executable(mixes mixes.c)
  target_link_libraries(mixes PRIVATE ebb_mix)
endif()
