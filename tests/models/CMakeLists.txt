# The models do not depend on the compiler or the target, so one flavour checks them.
if(EBB_HOST_TESTS AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  file(GLOB models CONFIGURE_DEPENDS *.pml)
  foreach(model IN LISTS models)
    cmake_path(GET model STEM name)
    ebb_add_test(models/${name} ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${model})
  endforeach()
endif()
