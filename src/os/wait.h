// The one way to wait for another thread, and the locks. tests/models/bell.pml checks it.
//
//   waiter:  WAIT_UNTIL(&b, SEQ_LOAD(is_done), deadline);
//   other:   SEQ_STORE(is_done, true); bell_ring(&b);
//
// Invariant: a waiter whose condition has become true does not sleep on. It arms the bell and then
// reads the condition; the other thread writes the condition and then reads the bell. All four are
// seq_cst, so at least one sees the other. Only a ring disarms the bell, and it changes the count
// in the same step, so the kernel refuses a sleep that comes too late.
#ifndef EBB_OS_WAIT_H
#define EBB_OS_WAIT_H

#include "os/base.h"

// Zeroed is ready for use. It keeps no list of waiters, so it works after a fork, and on Linux in a
// signal handler.
typedef struct {
  uint32_t state;  // Twice the number of rings that found it armed, plus BELL_ARMED.
} bell;
enum { BELL_ARMED = 1 };

INTERNAL void bell_wake(bell *b, uint32_t armed_state);
// Arms the bell and sleeps on it, in turn. `armed_state` starts at 0. False once it is too late.
INTERNAL bool bell_listen(bell *b, uint32_t *armed_state, int64_t deadline);

// One load, unless somebody waits.
static inline void bell_ring(bell *b) {
  uint32_t state = SEQ_LOAD(b->state);
  if (UNLIKELY(state & BELL_ARMED)) bell_wake(b, state);
}

// Whether `condition` became true before the deadline, which may be EBB_FOREVER. This is no
// cancellation point, and keeps errno.
#define WAIT_UNTIL(b, condition, deadline)                                  \
  __extension__({                                                           \
    int64_t deadline_ = (deadline);                                         \
    uint32_t armed_ = 0;                                                    \
    bool holds_;                                                            \
    while (!(holds_ = (condition)) && bell_listen(b, &armed_, deadline_)) { \
    }                                                                       \
    holds_;                                                                 \
  })

// A lock that may be held for long. Zeroed is free.
typedef struct {
  uint32_t is_held;
  bell freed;
} mutex;

static inline void mutex_lock(mutex *m) {
  (void)WAIT_UNTIL(&m->freed, !SEQ_SWAP(m->is_held, true), EBB_FOREVER);
}

static inline void mutex_unlock(mutex *m) {
  SEQ_STORE(m->is_held, false);
  bell_ring(&m->freed);
}

// Zeroed has not been run.
typedef struct {
  mutex lock;
  bool is_done;
} once;
INTERNAL void run_once_only(once *o, void (*run)(void));

// ---- Spinning, for what takes less time than going to sleep

static inline void os_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

INTERNAL void os_yield(void);
// One turn of a loop that retries: it spins at first, then yields, then naps.
INTERNAL void os_back_off(unsigned attempt);

// A lock for work that mostly takes microseconds, never held across a safepoint. A mutex would put
// a program thread to sleep, and let a collector thread take the lock again before it woke.
typedef struct {
  uint32_t held, waiting;
} spinlock;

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
