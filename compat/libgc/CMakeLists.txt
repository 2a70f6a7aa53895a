# libgc and ebb-run. The library has a folder of its own, so that it never shadows the system's.
if(NOT EBB_HOST_TESTS OR EBB_IS_PLAIN_POSIX)
  return() # It is for this machine's programs, which have no sanitizer and use its libc and Linux.
endif()

set(shared_folders os base policy memory engine record)
list(TRANSFORM shared_folders REPLACE .+ ${ebb_SOURCE_DIR}/src/\\0/*.c)
file(GLOB sources CONFIGURE_DEPENDS src/*.c ${shared_folders})
add_library(ebb_libgc_objects OBJECT ${sources})
ebb_compile_as_library(ebb_libgc_objects)
set_target_properties(ebb_libgc_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
# The prototypes are in the client's gc.h. The linker drops the parts of the engine that go unused.
target_compile_options(ebb_libgc_objects PRIVATE -Wno-missing-prototypes -fvisibility=hidden
  -fno-semantic-interposition -ffunction-sections -fdata-sections -fno-plt)

add_library(ebb_libgc SHARED $<TARGET_OBJECTS:ebb_libgc_objects>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ebb_libgc PRIVATE
  LINKER:--version-script=${exports},--gc-sections,-Bsymbolic-functions,-z,now,-z,nodelete,-z,defs)
target_link_libraries(ebb_libgc PRIVATE -pthread ${CMAKE_DL_LIBS})
set_target_properties(ebb_libgc PROPERTIES OUTPUT_NAME gc SOVERSION 1 LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

# For LD_PRELOAD, which cannot hold every path, and would find the usual name by DT_RPATH.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
file(CREATE_LINK libgc.so.1 ${CMAKE_CURRENT_BINARY_DIR}/lib/libgc-ebb.so SYMBOLIC)

# One object in which only GC_ names are global, so that the rest cannot clash with a program's.
add_custom_command(OUTPUT libgc.o
  COMMAND ${CMAKE_LINKER} -r -o libgc.o $<TARGET_OBJECTS:ebb_libgc_objects>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=GC_* libgc.o
  DEPENDS ebb_libgc_objects $<TARGET_OBJECTS:ebb_libgc_objects> COMMAND_EXPAND_LISTS VERBATIM)
add_library(ebb_libgc_static STATIC libgc.o)
set_target_properties(ebb_libgc_static PROPERTIES OUTPUT_NAME gc LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

function(make_ebb_run path folder_from_script)
  configure_file(ebb-run.in ${path} @ONLY)
endfunction()
make_ebb_run(ebb-run lib)
if(EBB_INSTALL)
  file(RELATIVE_PATH installed ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/ebb)
  make_ebb_run(installed/ebb-run ${installed})
  install(TARGETS ebb_libgc ebb_libgc_static DESTINATION ${CMAKE_INSTALL_LIBDIR}/ebb)
  install(FILES bdw-gc.pc ${CMAKE_CURRENT_BINARY_DIR}/lib/libgc-ebb.so
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/ebb)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/installed/ebb-run TYPE BIN)
endif()

if(EBB_TESTS AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_subdirectory(tests)
endif()
