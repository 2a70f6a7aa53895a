# The prelude is built in, as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.scm)
file(READ prelude.scm prelude HEX)
string(REGEX REPLACE "(..)" "0x\\1," prelude ${prelude})
file(CONFIGURE OUTPUT prelude.inc CONTENT "${prelude}\n")

add_executable(ebb-scheme
  data.c emit.c forms.c heap.c main.c numbers.c primitives.c read.c records.c symbols.c unicode.c
  vm.c walk.c)
target_include_directories(ebb-scheme PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ebb-scheme PRIVATE ebb::ebb m)
# The reader and the compiler recurse, so they get the 8 MiB of stack that other systems give.
target_link_options(ebb-scheme PRIVATE $<$<PLATFORM_ID:Windows>:LINKER:--stack,0x800000>)
install(TARGETS ebb-scheme)

if(EBB_TESTS)
  add_subdirectory(tests)
endif()
