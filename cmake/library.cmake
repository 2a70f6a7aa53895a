# The library: ebb::static and ebb::shared, and ebb::ebb, which is the static one unless a parent
# project sets BUILD_SHARED_LIBS. Both are src/ebb.c, one translation unit in which everything but
# the public API is static.

# Gives a target what any code from src/ needs in order to compile.
function(ebb_compile_as_library target)
  target_include_directories(${target} PRIVATE ${ebb_SOURCE_DIR}/include ${ebb_SOURCE_DIR}/src)
  # A parent project that says nothing about optimisation should not get a slow collector. This comes
  # first, so that the parent's add_compile_options overrules it.
  if(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    target_compile_options(${target} BEFORE PRIVATE $<$<CONFIG:>:-O2>)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR CMAKE_SYSTEM_PROCESSOR STREQUAL "AMD64")
    target_compile_options(${target} PRIVATE -mpopcnt)
  endif()
endfunction()

add_library(ebb_object OBJECT src/ebb.c)
ebb_compile_as_library(ebb_object)
set_target_properties(ebb_object PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(ebb_static STATIC $<TARGET_OBJECTS:ebb_object>)
add_library(ebb_shared SHARED $<TARGET_OBJECTS:ebb_object>)
set_target_properties(ebb_shared PROPERTIES SOVERSION 2)  # EBB_ABI.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_compile_options(ebb_object PRIVATE -fno-semantic-interposition)
  # dlclose then leaves it in place, for the threads of a heap that outlives whoever loaded it.
  target_link_options(ebb_shared PRIVATE LINKER:-z,nodelete)
endif()
if(WIN32)
  set(EBB_SYSTEM_LIBRARIES -lsynchronization)
  target_compile_definitions(ebb_shared INTERFACE EBB_DLL)
  target_link_options(ebb_shared PRIVATE -static)  # It then needs no DLL of the compiler's.
else()
  set(EBB_SYSTEM_LIBRARIES -pthread)
endif()

foreach(kind static shared)
  add_library(ebb::${kind} ALIAS ebb_${kind})
  set_target_properties(ebb_${kind} PROPERTIES OUTPUT_NAME ebb EXPORT_NAME ${kind})
  target_include_directories(ebb_${kind} INTERFACE $<BUILD_INTERFACE:${ebb_SOURCE_DIR}/include>)
  target_link_libraries(ebb_${kind} PUBLIC ${EBB_SYSTEM_LIBRARIES})
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT EBB_INSTALL)
    set_target_properties(ebb_${kind} PROPERTIES EXCLUDE_FROM_ALL ON)  # Unless it is linked.
  endif()
endforeach()

add_library(ebb INTERFACE)
add_library(ebb::ebb ALIAS ebb)
if(BUILD_SHARED_LIBS)
  target_link_libraries(ebb INTERFACE ebb_shared)
else()
  target_link_libraries(ebb INTERFACE ebb_static)
endif()
