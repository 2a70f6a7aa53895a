set(CMAKE_SYSTEM_NAME Linux CACHE STRING "")
set(CMAKE_SYSTEM_PROCESSOR aarch64 CACHE STRING "")
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc CACHE STRING "")
# qemu keeps a record for each reserved page, which takes half a second for a heap of default size.
set(CMAKE_CROSSCOMPILING_EMULATOR env EBB_OPTIONS=heap_max=256M
  qemu-aarch64 -L /usr/aarch64-linux-gnu CACHE STRING "" FORCE)
set(EBB_HOST_TESTS OFF CACHE BOOL "")
