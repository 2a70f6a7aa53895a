set(CMAKE_C_FLAGS -fsanitize=thread CACHE STRING "")
set(EBB_HOST_TESTS OFF CACHE BOOL "")
set(EBB_TEST_TIMEOUT 300 CACHE STRING "")  # reliability/faults alone takes a minute of processor time.
