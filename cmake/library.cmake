# The library: ebb::ebb (static) and ebb::shared. Both are src/ebb.c, one translation unit in which
# everything but the public API is static.

# Gives a target what any code from src/ needs in order to compile.
function(ebb_compile_as_library target)
  target_include_directories(${target} PRIVATE ${ebb_SOURCE_DIR}/include ${ebb_SOURCE_DIR}/src)
  # A parent project with no build type should not get a slow collector.
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(${target} PRIVATE -mpopcnt)
  endif()
endfunction()

add_library(ebb_object OBJECT src/ebb.c)
ebb_compile_as_library(ebb_object)
set_target_properties(ebb_object PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(ebb_object PRIVATE -fno-semantic-interposition)

add_library(ebb STATIC $<TARGET_OBJECTS:ebb_object>)
add_library(ebb_shared SHARED $<TARGET_OBJECTS:ebb_object>)
add_library(ebb::ebb ALIAS ebb)
add_library(ebb::shared ALIAS ebb_shared)
set_target_properties(ebb_shared PROPERTIES OUTPUT_NAME ebb EXPORT_NAME shared
  VERSION ${ebb_VERSION} SOVERSION ${ebb_VERSION_MAJOR})

foreach(target ebb ebb_shared)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${ebb_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PUBLIC -pthread)
endforeach()
