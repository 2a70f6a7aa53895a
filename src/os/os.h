// The operating system: the only system calls and platform conditionals are in this folder.
#ifndef EBB_OS_OS_H
#define EBB_OS_OS_H

#include "os/wait.h"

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
INTERNAL size_t os_address_space_bytes(void);  // From address 0, whether or not it is in use.
INTERNAL uint32_t os_process_seed(void);  // Fixed in a process, and as random as its addresses are.
INTERNAL word os_reserve(size_t bytes);   // 0 on failure.
INTERNAL bool os_reserve_at(word start, size_t bytes);  // Whole OS pages, if they are all free.
INTERNAL void os_unreserve(word start, size_t bytes);
INTERNAL bool os_commit(word start, size_t bytes);
INTERNAL bool os_release(word start, size_t bytes);  // On success, whole OS pages read as zero.
INTERNAL void os_prefault(word start, size_t bytes);
INTERNAL void os_advise_huge_pages(word start, size_t bytes, bool wants_them);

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

// ---- Ordering against plain stores, which C has no way to ask for. ThreadSanitizer must be told.

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
void __tsan_acquire(void *address);
static inline void os_order_stores(void) {}
static inline word os_load_beside_writer(word *slot) {
  word bits = 0;
  checker_read_words(&bits, slot, 1);
  __tsan_acquire(slot);
  return bits;
}
#else
// Whoever sees a later store of this thread's, even a plain one, sees all the earlier ones.
static inline void os_order_stores(void) { __atomic_thread_fence(__ATOMIC_RELEASE); }
// An acquiring load that may meet a plain store. The caller must find out whether it did.
static inline word os_load_beside_writer(word *slot) { return LOAD_ACQUIRE(*slot); }
#endif

// ---- files.c

// A buffered stream of its own; NULL with errno set. "stdout", "stderr" and any other name for what
// the process already has open add to that. Another file is emptied, or if some heap or process is
// writing to it, PATH.1, PATH.2 or the first that is free is. Writing is no cancellation point
// and raises no signal. The first failure to write is put in *error, and ends the writing.
INTERNAL FILE *os_create_file(const char *path, int *error);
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

INTERNAL size_t os_physical_bytes(void);
INTERNAL size_t os_memory_limit(void);        // The least of RAM, RLIMIT_DATA and cgroups.
INTERNAL size_t os_address_space_left(void);  // Under RLIMIT_AS, or SIZE_MAX.
INTERNAL size_t os_data_left(void);           // Under RLIMIT_DATA, or SIZE_MAX.
// The system hands out the lowest descriptor that is free, so at least `next` are open.
typedef struct {
  size_t next, limit;
} descriptor_use;
INTERNAL descriptor_use os_descriptor_use(void);
INTERNAL size_t os_descriptors_open_below(size_t end);  // A system call for each.
INTERNAL unsigned os_core_count(void);  // Those that it may run on, or its CPU quota if less.

// ---- threads.c

INTERNAL int64_t os_now(void);  // Monotonic nanoseconds.
INTERNAL bool os_is_readable(const uint32_t *address);
INTERNAL int os_thread_id(void);
enum { THREAD_NAME_BYTES = 17 };
INTERNAL void os_thread_name(int id, char name[THREAD_NAME_BYTES]);  // Empty if it is unknown.
// Whether it is asleep on a mutex, a condition or the like. False if that is unknown.
INTERNAL bool os_thread_waits_for_lock(int id);
// Whether that is the lock which musl's fork holds while it runs handlers. The thread may not end.
INTERNAL bool os_thread_waits_to_fork(int id);
INTERNAL bool os_has_children(void);  // The process.

// The new thread is joinable, and has every signal blocked. A `stack_bytes` of 0 is the default.
INTERNAL bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument);

typedef uint64_t signal_mask;  // Bit N - 1 stands for signal N.
#define EVERY_SIGNAL UINT64_MAX
INTERNAL signal_mask os_blocked_signals(void);
INTERNAL void os_block_signals(signal_mask mask);  // Those alone, and never the signals of faults.

INTERNAL bool os_stack_bounds(word *low, word *high);  // Of the calling thread.
// How far down such a stack may be read now. The first thread's is mapped only as far as it has
// grown, which may be past the limit that it had.
INTERNAL word os_stack_low_now(word low, word high);

static inline int64_t deadline_after(int64_t now, int64_t timeout) {
  return timeout > EBB_FOREVER - now ? EBB_FOREVER : now + timeout;
}

// ---- Cancellation. No call of ebb's acts on it, since a thread that ended halfway would leave a
// lock held. So it is put off around files and joins, and around the host's code under a lock.

static inline int os_forbid_cancellation(void) {
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  return before;
}

static inline void os_restore_cancellation(const int *before) {
  pthread_setcancelstate(*before, NULL);
}

// To the end of the block.
#define WITHOUT_CANCELLATION                                                    \
  int cancellation_ __attribute__((cleanup(os_restore_cancellation), unused)) = \
      os_forbid_cancellation()

// ---- unwinding.c. A notice belongs to one thread, and is freed with free.

typedef struct unwind_notice unwind_notice;
INTERNAL unwind_notice *os_unwind_notice_new(void);  // NULL if malloc fails.
// Until it is stopped, `run` is called if the thread exits or is cancelled, before any frame that
// the thread has now is overwritten. That also stops it. `room` is so many spare words in the
// newest frame that matters. If it is NULL, a longjmp may drop the notice until it is next moved.
enum { UNWIND_NOTICE_WORDS = 4 };
INTERNAL void os_unwind_notice_start(unwind_notice *notice, void *room, void (*run)(void *),
                                     void *argument);
INTERNAL void os_unwind_notice_move(unwind_notice *notice, void *room);
INTERNAL void os_unwind_notice_stop(unwind_notice *notice);

#endif
