// The operating system: the only system calls and platform conditionals are in this folder.
//
//   linux.c, linux_*.c   Linux
//   posix.c              macOS and the BSDs, with nothing that is Linux's own
//   unix.c, unix_*.c     what those two share
//   windows*.c           Windows
//
// Each is empty on other systems, so every build takes all the files.
#ifndef EBB_OS_OS_H
#define EBB_OS_OS_H

#include "os/wait.h"

#ifndef OS_WINDOWS
#include <pthread.h>
#endif

#define HUGE_PAGE (2 * MIB)

// What the layers above have to allow for. See os_release, os_exit_hook_create and
// os_thread_waits_for_lock.
#if defined(OS_WINDOWS)
enum { RELEASE_UNCOMMITS = true, EXIT_HOOK_HOLDS_A_LOCK = true, WAITS_CAN_BE_SEEN = false };
#elif defined(OS_POSIX)
enum { RELEASE_UNCOMMITS = false, EXIT_HOOK_HOLDS_A_LOCK = false, WAITS_CAN_BE_SEEN = false };
#else
enum { RELEASE_UNCOMMITS = false, EXIT_HOOK_HOLDS_A_LOCK = false, WAITS_CAN_BE_SEEN = true };
#endif

// ---- error.c

// Records the calling thread's last failure, and returns `status`.
INTERNAL ebb_status fail(ebb_status status, const char *format, ...) PRINTF_LIKE(2, 3);
// For a corrupt heap or a broken contract.
INTERNAL _Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((cold));

// ---- Memory. Ranges need no alignment: commit rounds outward, and release inward.

INTERNAL size_t os_page_bytes(void);
INTERNAL size_t os_reservation_unit(void);     // A whole number of pages.
INTERNAL size_t os_address_space_bytes(void);  // From address 0, whether or not it is in use.
INTERNAL uint32_t os_process_seed(void);  // Fixed in a process, and as random as its addresses are.
INTERNAL word os_reserve(size_t bytes);   // 0 on failure.
INTERNAL bool os_reserve_at(word start, size_t bytes);  // Whole units, if they are all free.
INTERNAL void os_unreserve(word start, size_t bytes);
INTERNAL bool os_commit(word start, size_t bytes);
// On success, whole OS pages read as zero. Where RELEASE_UNCOMMITS, they must not be touched until
// they have been committed again.
INTERNAL bool os_release(word start, size_t bytes);

// For what others may be reading. Until it is next written, a whole OS page may turn to zeros.
INTERNAL void os_discard(word start, size_t bytes);
INTERNAL void os_prefault(word start, size_t bytes);
INTERNAL void os_advise_huge_pages(word start, size_t bytes, bool wants_them);
INTERNAL void *os_aligned_new(size_t alignment, size_t bytes);  // From malloc's heap, or NULL.
// So many bytes at its start go back to the system, where malloc would keep them resident.
INTERNAL void os_aligned_free(void *memory, size_t unneeded_bytes);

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

// ---- Files. Paths are UTF-8 where the system's are not bytes.

// NULL with errno set. "stdout", "stderr" and any other name for what the process already has open
// add to that. Another file is emptied, or if some heap or process is writing to it, PATH.1, PATH.2
// or the first that is free is.
typedef struct os_file os_file;
INTERNAL os_file *os_create_file(const char *path);
// These two return 0 or an errno value. Writing is no cancellation point and raises no signal.
INTERNAL int os_write_file(os_file *file, const char *bytes, size_t count);
INTERNAL int os_close_file(os_file *file);
// NULL if it is not set, or if the program has more rights than its user. It lasts until the
// thread's next call.
INTERNAL const char *os_variable(const char *name);
INTERNAL int os_process_id(void);

// ---- Code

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

// ---- Limits

INTERNAL size_t os_physical_bytes(void);
INTERNAL size_t os_memory_limit(void);        // The least of RAM, RLIMIT_DATA, cgroups and a job's.
INTERNAL size_t os_address_space_left(void);  // Under RLIMIT_AS, or SIZE_MAX.
INTERNAL size_t os_data_left(void);           // Under RLIMIT_DATA or a job's limit, or SIZE_MAX.
// The system hands out the lowest descriptor that is free, so at least `next` are open.
typedef struct {
  size_t next, limit;
} descriptor_use;
INTERNAL descriptor_use os_descriptor_use(void);
INTERNAL size_t os_descriptors_open_below(size_t end);  // A system call for each.
INTERNAL unsigned os_core_count(void);  // Those that it may run on, or its CPU quota if less.

// ---- Threads

INTERNAL int64_t os_now(void);  // Monotonic nanoseconds.
INTERNAL bool os_is_readable(const uint32_t *address);
INTERNAL int os_thread_id(void);
enum { THREAD_NAME_BYTES = 17 };
INTERNAL void os_thread_name(int id, char name[THREAD_NAME_BYTES]);  // Empty if it is unknown.
// Whether it is asleep on a mutex, a condition or the like. False if that is unknown.
INTERNAL bool os_thread_waits_for_lock(int id);

// Whether that is the lock which musl's fork holds while it runs handlers. The thread may not end.
INTERNAL bool os_thread_waits_to_fork(int id);
INTERNAL bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
// Windows ends the other threads, wherever they are, before an exiting process runs a DLL's
// destructors.
INTERNAL bool os_exit_has_ended_threads(void);
INTERNAL bool os_has_children(void);  // The process.

// The new thread is joinable, and has every signal blocked. A `stack_bytes` of 0 is the default.
INTERNAL bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument);
INTERNAL void os_name_thread(const char *name);  // The caller.
#ifdef OS_WINDOWS
typedef void *os_thread;
#else
typedef pthread_t os_thread;
#endif
INTERNAL os_thread os_spawned_self(void);  // For a thread that os_spawn has made.
INTERNAL bool os_is_caller(os_thread id);
INTERNAL void os_join(os_thread id);  // Each such thread is given to one of these two.
INTERNAL void os_detach(os_thread id);

// `run` is called with a thread's value as that thread ends, and again if it sets another. There is
// one such hook. Making it and setting a value can fail. Windows holds its loader's lock meanwhile.
// So there `warn` mostly comes first, before the thread queues for that lock. It must not wait.
INTERNAL bool os_exit_hook_create(void (*run)(void *value), void (*warn)(void *value));
INTERNAL bool os_exit_hook_set(void *value);  // NULL for no call, which cannot fail.
INTERNAL void os_exit_hook_delete(void);

// Defines a function that returns the calling thread's own, which starts zeroed and outlasts the
// exit hook. On macOS and under MinGW, the compiler's thread-local storage is freed before that.
enum { LOCAL_FAILURE, LOCAL_CARRIER, LOCALS, LOCAL_BYTES_MOST = 1024 };
#ifdef OS_LINUX
#define THREAD_LOCAL(type, function, which) \
  type *function(void) {                    \
    static _Thread_local type own;          \
    return &own;                            \
  }
#else
INTERNAL void *os_thread_local(int which);
#define THREAD_LOCAL(type, function, which)                                       \
  type *function(void) {                                                          \
    _Static_assert(sizeof(type) <= LOCAL_BYTES_MOST && _Alignof(type) <= 16, ""); \
    return os_thread_local(which);                                                \
  }
#endif

typedef uint64_t signal_mask;  // Bit N - 1 stands for signal N.
#define EVERY_SIGNAL UINT64_MAX
INTERNAL signal_mask os_blocked_signals(void);
INTERNAL void os_block_signals(signal_mask mask);  // Those alone, and never the signals of faults.

INTERNAL bool os_stack_bounds(word *low, word *high);  // Of the calling thread.
#ifdef OS_LINUX
// How far down such a stack may be read now. The first thread's is mapped only as far as it has
// grown, which may be past the limit that it had.
INTERNAL word os_stack_low_now(word low, word high);
#endif

static inline int64_t deadline_after(int64_t now, int64_t timeout) {
  return timeout > EBB_FOREVER - now ? EBB_FOREVER : now + timeout;
}

// ---- Cancellation. No call of ebb's acts on it, since a thread that ended halfway would leave a
// lock held. So it is put off around files and joins, and around the host's code under a lock.

#ifdef OS_WINDOWS
static inline int os_forbid_cancellation(void) { return 0; }
static inline void os_restore_cancellation(const int *) {}
#else
static inline int os_forbid_cancellation(void) {
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  return before;
}

static inline void os_restore_cancellation(const int *before) {
  pthread_setcancelstate(*before, NULL);
}
#endif

// To the end of the block.
#define WITHOUT_CANCELLATION                                                    \
  int cancellation_ __attribute__((cleanup(os_restore_cancellation), unused)) = \
      os_forbid_cancellation()

// ---- For wait.c. None is a cancellation point, or changes errno or Windows's last error.

// Unless the word has changed. It may return early. The span may be EBB_FOREVER.
INTERNAL void os_sleep_on(uint32_t *address, uint32_t expected, int64_t ns);
INTERNAL void os_wake_all(uint32_t *address);
INTERNAL void os_nap(int64_t ns);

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
