// How long a thread spins, sleeps or waits for another before it tries something else.
#ifndef EBB_POLICY_WAITS_H
#define EBB_POLICY_WAITS_H

#include "os/base.h"

// ---- Stops

#define BRIEF_SPIN_NS (30 * MICROSECOND)  // What going to sleep and being woken costs at best.
#define PROGRAM_SPIN_NS MILLISECOND       // It often costs more than a whole pause.
#define FIRST_COMPLAINT_NS (100 * MILLISECOND)  // Of a late thread, when a person would notice.
// A late thread that sleeps on a lock may need one of the stopped ones to run.
#define RESPITE_EVERY_NS (100 * MILLISECOND)
#define RESPITE_NS MILLISECOND
enum { RESPITE_DOUBLINGS_MOST = 16 };
// A program that allocates ends a phase sooner than this, and without having to be woken.
#define WORKER_DEFERENCE_NS (500 * MICROSECOND)
#define WORKER_RETRY_NS (100 * MICROSECOND)  // After a stop that it gave up. It doubles each time.
#define IDLE_PATIENCE_NS (10 * MILLISECOND)  // An idle program has nobody to keep waiting.

// A thread that is slow to stop must not delay the others for a pause that can wait.
static inline int64_t worker_patience(int64_t pause_goal) {
  return time_min(pause_goal / 4, MILLISECOND);
}

enum {
  BACK_OFFS_FOR_A_STEP = 1001,  // Until the first nap: another's step is mostly over by then.
  SPINS_BEFORE_PARKING = 100,   // For a monitor, which is mostly locked for less.
};
#define UNLISTED_POLL_NS MILLISECOND  // For a waiter that had no memory in which to be woken.

// ---- Finalizers

#define FINALIZER_REST_NS (2 * SECOND)          // With nothing due for this long, the thread ends.
#define FINALIZER_STUCK_NS (500 * MILLISECOND)  // A full heap waits no longer for one to return,
// and a program that outruns them no longer than this.
#define FINALIZER_SLOW_NS (100 * MILLISECOND)
#define FINALIZER_BRIEF_NS (10 * MILLISECOND)  // A thread that has room waits no longer for one.
enum { RUN_PER_REGISTRATION = 2 };             // While there is a backlog, which therefore shrinks.

// Under libgc, a finalizer that has not returned after this many is taken to have left by longjmp.
enum { FINALIZER_LAPSE_CYCLES = 8 };

// ---- Forks: see engine/forking.c

#define FORK_LOOK_NS MILLISECOND         // Between a fork's looks at a thread that has not stopped,
#define FORK_WATCH_NS (5 * MILLISECOND)  // and between a stopped thread's looks at the forking one.
// Looks that find a thread asleep on a lock. Ordinary contention for one is over sooner.
enum {
  LOOKS_TO_PASS_OVER = 5,
  LOOKS_TO_PASS_OVER_OWN_WORK = 1000,  // Its heap is then of no use to the child.
  LOOKS_TO_LAPSE = 3,
  LOOKS_LOST_BY_RUNNING = 4,  // One that wants a spinlock runs between its naps.
};
// For a thread that spins on its lock, or where the system does not say what it waits for.
#define PASS_OVER_ANYWAY_NS (2 * SECOND)
#define PASS_OVER_OWN_WORK_ANYWAY_NS (30 * SECOND)  // Longer than compacting the largest heap.
#define LAPSE_ANYWAY_NS (10 * SECOND)
// A fork that has waited this long for another's handlers is taken to wait for the stopper.
#define JAMMED_NS SECOND

#endif
