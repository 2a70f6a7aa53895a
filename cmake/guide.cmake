# Cuts the code out of docs/embedding.md. A block that opens with "```LANGUAGE NAME" goes to
# ${EBB_GUIDE}/NAME, after any earlier block of that name.
set(EBB_GUIDE ${ebb_BINARY_DIR}/guide)

function(ebb_extract_guide page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} rest)
  while(rest MATCHES "```([^\n]*)\n([^`]*(`[^`]+)*)```(.*)")
    set(opening "${CMAKE_MATCH_1}")
    set(code "${CMAKE_MATCH_2}")
    set(rest "${CMAKE_MATCH_4}")
    if(NOT opening MATCHES " ([^ ]+)$")
      message(FATAL_ERROR "This block of ${page} names no file, so no test runs it:\n${code}")
    endif()
    list(APPEND names ${CMAKE_MATCH_1})
    string(APPEND code_of_${CMAKE_MATCH_1} "${code}")
  endwhile()
  foreach(name IN LISTS names)
    file(CONFIGURE OUTPUT ${EBB_GUIDE}/${name} CONTENT "@code_of_${name}@" @ONLY)
  endforeach()
endfunction()

ebb_extract_guide(${ebb_SOURCE_DIR}/docs/embedding.md)
