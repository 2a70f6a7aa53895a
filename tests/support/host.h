// What tests need of the system that they run on, where systems differ. The rest is POSIX, of which
// MinGW has threads and semaphores. A test of something that a system lacks is left out there.
#ifndef SUPPORT_HOST_H
#define SUPPORT_HOST_H

#include <stdbool.h>
#include <stddef.h>

#if defined(__linux__) && !defined(EBB_PLAIN_POSIX)
#define HAS_LINUX_LAYER
#endif

#if defined(HAS_LINUX_LAYER) || defined(_WIN32)
#define THREADS_HAVE_NAMES true
#else
#define THREADS_HAVE_NAMES false
#endif

#ifdef _WIN32
#define NULL_DEVICE "NUL"
#define WATCHDOG_SIGNAL SIGTERM
#else
#define NULL_DEVICE "/dev/null"
#define WATCHDOG_SIGNAL SIGALRM
#define HAS_FORK
#include <sys/resource.h>
#include <sys/wait.h>
#endif

void start_watchdog(unsigned seconds);  // It raises that signal, unless it is started anew by then.
void set_variable(const char *name, const char *value);
void make_pipe(int ends[2]);
void send_output_to(const char *path);  // Both stdout and stderr.
void name_this_thread(const char *name);

size_t resident_bytes(void);
size_t count_os_threads(void);
// Before a test opens many. Returns the limit that there was.
size_t limit_descriptors(size_t most);

// Zeroed memory that is not malloc's. `address` is 0 for anywhere; NULL if that is not free.
void *map_memory(size_t address, size_t bytes);
void protect_memory(void *start, size_t bytes, bool is_accessible);
void unmap_memory(void *start, size_t bytes);

#endif
