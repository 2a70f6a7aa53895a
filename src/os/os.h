// The operating system: the only system calls and platform conditionals are in this folder.
#ifndef EBB_OS_OS_H
#define EBB_OS_OS_H

#include "os/base.h"

#include <pthread.h>
#include <stdio.h>

#define HUGE_PAGE (2 * MIB)

// ---- error.c

// Records the calling thread's last failure, and returns `status`.
INTERNAL ebb_status fail(ebb_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// For a corrupt heap or a broken contract.
INTERNAL _Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

// ---- memory.c. Ranges need no alignment: commit rounds outward, and release inward.

INTERNAL size_t os_page_bytes(void);
INTERNAL word os_reserve(size_t bytes);  // 0 on failure.
INTERNAL void os_unreserve(word start, size_t bytes);
INTERNAL bool os_commit(word start, size_t bytes);
INTERNAL bool os_release(word start, size_t bytes);  // On success, whole OS pages read as zero.
INTERNAL void os_prefault(word start, size_t bytes);
INTERNAL void os_prefer_huge_pages(word start, size_t bytes);

// ---- checkers.c: what ASan and Valgrind are told.

INTERNAL bool checker_is_running(void);
INTERNAL void checker_forbid(word start, size_t bytes);
INTERNAL void checker_allow(word start, size_t bytes);
// Leak checkers look for pointers to malloc memory in a range while it is registered.
INTERNAL void checker_scan_for_leaks(word start, size_t bytes, bool registered);
// Copies stack words, which may be uninitialised, forbidden or changing, without a complaint.
INTERNAL void checker_read_words(word *to, const word *from, size_t count);
// ASan keeps some locals off the stack, in frames that stack words point into.
INTERNAL void *checker_side_stack(void);
INTERNAL bool checker_side_frame(void *side_stack, word address, word *start, word *end);

// ---- files.c

// A buffered stream of its own to a path, or to "stderr"; NULL with errno set. If another heap or
// process is writing to that file, it is PATH.1, PATH.2 or the first that is free.
INTERNAL FILE *os_create_file(const char *path);
enum { THREAD_NAME_BYTES = 17 };
INTERNAL void os_thread_name(int id, char name[THREAD_NAME_BYTES]);  // Empty if it is unknown.
INTERNAL int os_process_id(void);

// ---- code.c

// The calling thread's return addresses, innermost first. None where the C library has no unwinder.
INTERNAL size_t os_backtrace(word *addresses, size_t most);
typedef struct {
  word start, end, offset;
  const char *path;
  struct symbol_table *symbols;
} code_mapping;
// From the file's symbols, or NULL. The name lasts as long as the mapping is being visited.
INTERNAL const char *os_function_at(const code_mapping *mapping, word address);
INTERNAL void os_each_code_mapping(void (*each)(void *context, const code_mapping *mapping),
                                   void *context);

// ---- limits.c

INTERNAL size_t os_memory_limit(void);        // The least of RAM and the cgroup limits.
INTERNAL size_t os_address_space_left(void);  // Under RLIMIT_AS, or SIZE_MAX.
INTERNAL unsigned os_core_count(void);

// ---- threads.c

INTERNAL int64_t os_now(void);  // Monotonic nanoseconds.
// Sleeps while *address is `value`, for at most `timeout`. May return early.
INTERNAL void os_wait(uint32_t *address, uint32_t value, int64_t timeout);
INTERNAL void os_wake(uint32_t *address);
INTERNAL bool os_is_readable(const uint32_t *address);
INTERNAL void os_yield(void);
INTERNAL int os_thread_id(void);
// The new thread has every signal blocked. A `stack_bytes` of 0 is the default.
INTERNAL bool os_spawn(pthread_t *id, const char *name, size_t stack_bytes, void *(*run)(void *),
                       void *argument);
INTERNAL bool os_stack_bounds(word *low, word *high);

static inline int64_t deadline_after(int64_t now, int64_t timeout) {
  return timeout > EBB_FOREVER - now ? EBB_FOREVER : now + timeout;
}

static inline void os_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

// ---- A lock for a few microseconds' work, never held across a safepoint. A mutex would put a
// program thread to sleep, and let a collector thread take the lock again before it woke.

typedef struct {
  uint32_t held, waiting;
} spinlock;

INTERNAL void os_back_off(unsigned attempt);
INTERNAL void spin_lock_contended(spinlock *lock);

static inline void spin_lock(spinlock *lock) {
  // acquire: pairs with spin_unlock.
  if (UNLIKELY(__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE))) spin_lock_contended(lock);
}

static inline void spin_unlock(spinlock *lock) { STORE_RELEASE(lock->held, 0); }

// For loops of background work: lets a waiting thread go first.
static inline void spin_lock_politely(spinlock *lock) {
  for (unsigned i = 0; i < 200 && PEEK(lock->waiting); i++) os_relax();
  spin_lock(lock);
}

#endif
