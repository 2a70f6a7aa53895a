include_directories(${ebb_BINARY_DIR})  # For the code of docs/embedding.md.
file(GLOB sources CONFIGURE_DEPENDS *_test.c)
ebb_add_cmocka_tests(${sources})
# ASan goes on guarding the frames that a cancellation has jumped out of.
set_source_files_properties(exit_test.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
ebb_wrap(host_fork_test carrier_resume fork_is_under_way)
if(WIN32)
  target_link_libraries(host_windows_test PRIVATE ebb_refusing_system)
endif()

if(EBB_HOST_TESTS)
  ebb_add_cmocka_tests(unwinding_test.cc)
endif()

if(EBB_HOST_TESTS OR WIN32)
  add_library(host_plugin MODULE $<TARGET_OBJECTS:ebb_object>)
  target_link_libraries(host_plugin PRIVATE ${EBB_SYSTEM_LIBRARIES})
  add_executable(host_loading loading.c)
  target_include_directories(host_loading PRIVATE ${ebb_SOURCE_DIR}/include)
  target_link_libraries(host_loading PRIVATE -pthread ${CMAKE_DL_LIBS})
  ebb_add_test(host/loading_the_library host_loading $<TARGET_FILE:ebb_shared>)
  ebb_add_test(host/loading_a_plugin host_loading $<TARGET_FILE:host_plugin>)
endif()
