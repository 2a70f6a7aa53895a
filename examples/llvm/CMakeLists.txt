# By hand: clang -O2 program.ll runtime.c $(pkg-config --cflags --libs ebb)
if(EBB_TESTS AND EBB_HOST_TESTS)
  add_custom_command(OUTPUT program.o DEPENDS program.ll
    COMMAND clang-22 -O2 -fPIC -Wno-override-module -c ${CMAKE_CURRENT_SOURCE_DIR}/program.ll)
  add_executable(llvm_example runtime.c program.o)
  target_link_libraries(llvm_example PRIVATE ebb::ebb)
  ebb_add_test(examples/llvm llvm_example)
endif()
