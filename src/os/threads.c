// Threads, their signals and their stacks, and the clock.
#include "os/os.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int64_t os_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

int os_thread_id(void) { return (int)syscall(SYS_gettid); }

// The first line of a file about one of this process's threads, or nothing.
static void read_about_thread(int id, const char *name, char *text, size_t size) {
  WITHOUT_CANCELLATION;
  char path[64];
  (void)snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, text, size);
  text[length > 0 ? length - 1 : 0] = 0;  // In place of the newline.
  if (file >= 0) close(file);
}

void os_thread_name(int id, char name[THREAD_NAME_BYTES]) {
  read_about_thread(id, "comm", name, THREAD_NAME_BYTES);
}

// The file begins with the number of the system call that the thread sleeps in, or with "running".
bool os_thread_waits_for_lock(int id) {
  char call[16];
  read_about_thread(id, "syscall", call, sizeof call);
  long number = strtol(call, NULL, 10);
  return number == SYS_futex || number == SYS_nanosleep;  // The second is os_back_off's.
}

// The file goes on with the call's six arguments and the stack pointer. fork takes its lock first
// of all, a few short frames down, so the address to which those return lies near the top of the
// stack.
bool os_thread_waits_to_fork(int id) {
  enum { FIELDS_BEFORE_STACK = 6, TOP_WORDS = 24, FORK_START_BYTES = 256 };
  char call[192], *field = call;
  read_about_thread(id, "syscall", call, sizeof call);
  if (strtol(call, &field, 10) != SYS_futex) return false;
  for (int i = 0; i < FIELDS_BEFORE_STACK; i++) (void)strtoul(field, &field, 16);
  word top[TOP_WORDS], pointer = strtoul(field, NULL, 16);
  if (!pointer || !os_is_readable((const uint32_t *)(pointer + sizeof top - sizeof(word))))
    return false;
  checker_read_words(top, (const word *)pointer, TOP_WORDS);
  bool is_in_fork = false;
  for (int i = 0; i < TOP_WORDS; i++) is_in_fork |= top[i] - (word)fork < FORK_START_BYTES;
  return is_in_fork;
}

// It reaps none.
bool os_has_children(void) {
  WITHOUT_CANCELLATION;
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// ---- Signals

signal_mask os_blocked_signals(void) {
  sigset_t set;
  signal_mask mask = 0;
  pthread_sigmask(SIG_BLOCK, NULL, &set);
  memcpy(&mask, &set, sizeof mask);
  return mask;
}

// A blocked fault would end the process without calling the host's handler.
void os_block_signals(signal_mask mask) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  sigset_t set;
  sigemptyset(&set);
  for (int number = 1; number <= 64; number++)
    if (mask >> (number - 1) & 1) sigaddset(&set, number);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&set, faults[i]);
  pthread_sigmask(SIG_SETMASK, &set, NULL);
}

bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument) {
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

// ---- Stacks

// msync fails on a range with any gap, and with MS_ASYNC does nothing else.
static bool is_mapped(word low, word high) {
  WITHOUT_CANCELLATION;
  return low >= high || msync((void *)low, high - low, MS_ASYNC) == 0;
}

// The kernel puts these bytes on the first thread's stack, above all of its frames.
static word first_stack_high(void) { return getauxval(AT_RANDOM) & -sizeof(word); }

static bool is_on_first_stack(word address) {
  word start = address & -os_page_bytes();  // The C library rounds the stack's end up to a page.
  return start <= first_stack_high() && is_mapped(start, first_stack_high());
}

// The kernel keeps a gap below that stack, so the first page that is missing ends it.
word os_stack_low_now(word low, word high) {
  if (!is_on_first_stack(high - sizeof(word))) return low;
  size_t unit = os_page_bytes(), step = unit;
  for (low = (high - 1) & -unit; step < low && is_mapped(low - step, low); step *= 2) low -= step;
  for (step /= 2; step >= unit; step /= 2)
    if (is_mapped(low - step, low)) low -= step;
  return low;
}

bool os_stack_bounds(word *low, word *high) {
  WITHOUT_CANCELLATION;
  pthread_attr_t attributes;
  void *start = NULL;
  size_t bytes = 0;
  // For the first thread, glibc fails where there is no /proc.
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
    if (!is_on_first_stack((word)__builtin_frame_address(0))) return false;
    *high = first_stack_high();
    *low = os_stack_low_now(0, *high);
    return true;
  }
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_destroy(&attributes);
  *low = (word)start;
  *high = (word)start + bytes;
  return true;
}
