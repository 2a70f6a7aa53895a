// Linux: its futex, its advice about memory, and what /proc says of threads.
#include "os/unix.h"

#ifdef OS_LINUX

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// ---- Memory

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

// The kernel puts these bytes on the first thread's stack, above all of its frames, and so near the
// top of the address space.
static word first_stack_high(void) { return getauxval(AT_RANDOM) & -sizeof(word); }

size_t os_address_space_bytes(void) { return (size_t)2 << highest_bit(first_stack_high()); }
uint32_t os_process_seed(void) { return scramble(first_stack_high()); }

bool os_release(word start, size_t bytes) {
  word low = os_page_above(start), high = os_page_below(start + bytes);
  return low >= high || madvise((void *)low, high - low, MADV_DONTNEED) == 0;
}

// This and the next are hints: where the kernel refuses, first touch does the work.
void os_prefault(word start, size_t bytes) {
  word low = os_page_below(start);
  madvise((void *)low, start + bytes - low, MADV_POPULATE_WRITE);
}

void os_advise_huge_pages(word start, size_t bytes, bool wants_them) {
  madvise((void *)start, bytes, wants_them ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void os_aligned_free(void *memory, size_t unneeded_bytes) {
  os_release((word)memory, unneeded_bytes);
  free(memory);
}

// ---- Waiting. Raw system calls are no cancellation points.

enum { PRIVATE_FUTEX_WAIT = 128, PRIVATE_FUTEX_WAKE = 129 };  // musl has no <linux/futex.h>.

void os_sleep_on(uint32_t *address, uint32_t expected, int64_t ns) {
  int saved = errno;  // ebb_blocking_leave follows the system call whose errno the program wants.
  struct timespec span = {ns / SECOND, ns % SECOND};
  syscall(SYS_futex, address, PRIVATE_FUTEX_WAIT, expected, ns == EBB_FOREVER ? NULL : &span);
  errno = saved;
}

void os_wake_all(uint32_t *address) { syscall(SYS_futex, address, PRIVATE_FUTEX_WAKE, INT_MAX); }

void os_nap(int64_t ns) {
  int saved = errno;
  syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = ns}, NULL);
  errno = saved;
}

// A wait that cannot last has the kernel read the word.
bool os_is_readable(const uint32_t *address) {
  return syscall(SYS_futex, address, PRIVATE_FUTEX_WAIT, UINT32_MAX, &(struct timespec){0}) == 0 ||
         errno != EFAULT;
}

// ---- The process and its threads

const char *os_variable(const char *name) { return secure_getenv(name); }
int unix_open_anything(void) { return eventfd(0, EFD_CLOEXEC); }

bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument) {
  return unix_spawn(stack_bytes, run, argument);
}

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

void os_join(os_thread id) { pthread_join(id, NULL); }
void os_detach(os_thread id) { pthread_detach(id); }
void os_name_thread(const char *name) { pthread_setname_np(pthread_self(), name); }

static pthread_key_t hook_key;

bool os_exit_hook_create(void (*run)(void *), void (*)(void *)) {
  return pthread_key_create(&hook_key, run) == 0;
}
void os_exit_hook_delete(void) { pthread_key_delete(hook_key); }

bool os_exit_hook_set(void *value) {
  return (!value && !pthread_getspecific(hook_key)) || pthread_setspecific(hook_key, value) == 0;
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

// ---- Stacks

// msync fails on a range with any gap, and with MS_ASYNC does nothing else.
static bool is_mapped(word low, word high) {
  WITHOUT_CANCELLATION;
  return low >= high || msync((void *)low, high - low, MS_ASYNC) == 0;
}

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

#endif
