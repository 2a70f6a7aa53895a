set(CMAKE_C_FLAGS "-fsanitize=address,undefined -fno-sanitize-recover=all" CACHE STRING "")
set(EBB_HOST_TESTS OFF CACHE BOOL "")
