set(CMAKE_SYSTEM_NAME Windows CACHE STRING "")
set(CMAKE_SYSTEM_PROCESSOR x86_64 CACHE STRING "")
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix CACHE STRING "")
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix CACHE STRING "")
set(CMAKE_EXE_LINKER_FLAGS -static CACHE STRING "")
set(CMAKE_MODULE_LINKER_FLAGS -static CACHE STRING "")
# Debian's Wine now and then finds an address that it needs taken, unless they are not random.
set(CMAKE_CROSSCOMPILING_EMULATOR setarch -R /usr/lib/wine/wine64 CACHE STRING "")
set(EBB_HOST_TESTS OFF CACHE BOOL "")
set(EBB_TEST_TIMEOUT 300 CACHE STRING "")  # Wine is slow at threads and at virtual memory.
set(EBB_UNDER_WINE ON CACHE BOOL "")
