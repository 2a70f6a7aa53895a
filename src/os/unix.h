// What unix.c and the layer for one system, linux.c or posix.c, need of each other.
#ifndef EBB_OS_UNIX_H
#define EBB_OS_UNIX_H

#include "os/os.h"

static inline word os_page_below(word address) { return address & -os_page_bytes(); }
static inline word os_page_above(word address) { return -os_page_below(-address); }

#ifndef OS_WINDOWS
#include <sys/mman.h>

// Neighbours with the same flags count as one mapping.
#ifdef MAP_NORESERVE
#define HEAP_MAPPING (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#else
#define HEAP_MAPPING (MAP_PRIVATE | MAP_ANONYMOUS)
#endif

INTERNAL bool unix_spawn(size_t stack_bytes, void *(*run)(void *), void *argument);  // As os_spawn.
INTERNAL int unix_open_anything(void);  // A descriptor, or -1.
#endif

#endif
