# A user's project. It fetches ebb from EBB_URL, or else finds it installed.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

if(EBB_URL)
  include(FetchContent)
  FetchContent_Declare(ebb GIT_REPOSITORY ${EBB_URL} GIT_TAG main)
  FetchContent_MakeAvailable(ebb)
else()
  find_package(ebb REQUIRED)
endif()

add_executable(first_c first.c)
add_executable(first_cxx first.cc)
add_executable(first_shared first.c)
target_link_libraries(first_c ebb::ebb)
target_link_libraries(first_cxx ebb::ebb)
target_link_libraries(first_shared ebb::shared)
