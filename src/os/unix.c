// What Linux, macOS and the BSDs do alike.
#include "os/unix.h"

#ifndef OS_WINDOWS

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// ---- Memory. A reservation is inaccessible, so strict overcommit charges only what is committed.
// RLIMIT_AS counts all of it.

size_t os_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }
size_t os_reservation_unit(void) { return os_page_bytes(); }
size_t os_physical_bytes(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * os_page_bytes(); }

// NetBSD lets mprotect grant only what was declared here.
#ifdef PROT_MPROTECT
#define NO_ACCESS_YET PROT_MPROTECT(PROT_READ | PROT_WRITE)
#else
#define NO_ACCESS_YET PROT_NONE
#endif
// FreeBSD moves a mere hint by a random amount.
#ifdef MAP_EXCL
#define THERE_IF_FREE (MAP_FIXED | MAP_EXCL)
#else
#define THERE_IF_FREE 0
#endif

static word os_reserve_near(word hint, size_t bytes, int flags) {
  void *start = mmap((void *)hint, bytes, NO_ACCESS_YET, HEAP_MAPPING | flags, -1, 0);
  return start == MAP_FAILED ? 0 : (word)start;
}

word os_reserve(size_t bytes) { return os_reserve_near(0, bytes, 0); }

// A hint never replaces a mapping. MAP_FIXED_NOREPLACE would need the same check, since older
// kernels take it for a hint.
bool os_reserve_at(word start, size_t bytes) {
  word given = os_reserve_near(start, bytes, THERE_IF_FREE);
  if (given && given != start) os_unreserve(given, bytes);
  return given == start;
}

void os_unreserve(word start, size_t bytes) { munmap((void *)start, bytes); }

bool os_commit(word start, size_t bytes) {
  word low = os_page_below(start);
  return mprotect((void *)low, os_page_above(start + bytes) - low, PROT_READ | PROT_WRITE) == 0;
}

void os_discard(word start, size_t bytes) { os_release(start, bytes); }

void *os_aligned_new(size_t alignment, size_t bytes) {
  void *memory = NULL;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

// ---- Descriptors

descriptor_use os_descriptor_use(void) {
  WITHOUT_CANCELLATION;
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  int saved = errno, lowest = unix_open_anything();
  getrlimit(RLIMIT_NOFILE, &limit);
  size_t next = lowest >= 0 ? (size_t)lowest : errno == EMFILE ? limit.rlim_cur : 0;
  if (lowest >= 0) close(lowest);
  errno = saved;
  return (descriptor_use){next, limit.rlim_cur};
}

size_t os_descriptors_open_below(size_t end) {
  int saved = errno;
  size_t count = 0;
  for (size_t i = 0; i < end; i++) count += fcntl((int)i, F_GETFD) >= 0;
  errno = saved;
  return count;
}

// ---- Processes and threads

int64_t os_now(void) {
  struct timespec now;
#ifdef CLOCK_UPTIME_RAW  // On macOS the other counts whole microseconds, and the time asleep.
  clock_gettime(CLOCK_UPTIME_RAW, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return now.tv_sec * SECOND + now.tv_nsec;
}

bool os_exit_has_ended_threads(void) { return false; }
int os_process_id(void) { return getpid(); }

// It reaps none.
bool os_has_children(void) {
  WITHOUT_CANCELLATION;
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void os_yield(void) { sched_yield(); }
os_thread os_spawned_self(void) { return pthread_self(); }
bool os_is_caller(os_thread id) { return pthread_equal(id, pthread_self()); }

// ---- Signals

signal_mask os_blocked_signals(void) {
  sigset_t set;
  signal_mask mask = 0;
  pthread_sigmask(SIG_BLOCK, NULL, &set);
  memcpy(&mask, &set, size_min(sizeof mask, sizeof set));
  return mask;
}

// A blocked fault would end the process without calling the host's handler.
void os_block_signals(signal_mask mask) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  sigset_t set;
  sigemptyset(&set);
  for (int number = 1; number <= 64 && number < NSIG; number++)
    if (mask >> (number - 1) & 1) sigaddset(&set, number);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&set, faults[i]);
  pthread_sigmask(SIG_SETMASK, &set, NULL);
}

bool unix_spawn(size_t stack_bytes, void *(*run)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t id;
  bool started = pthread_create(&id, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

#endif
