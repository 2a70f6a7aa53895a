// A carrier is an OS thread, as ebb sees it. It carries one `thread` for each heap that it is
// attached to. tests/models/carriers.pml checks what follows.
//
//   RUNNING   may touch the heap; no stop is complete
//   PARKED    at a safepoint, or in a blocking region
//   STILL     waiting inside a call that is no safepoint; others may read the heap, but not move it
//
//                  carrier_park             carrier_hold_still
//        PARKED <----------------  RUNNING  ---------------->  STILL
//               ---------------->           <----------------
//                 carrier_resume             carrier_move_on
//
// Invariants:
//   1. A carrier's threads are either active or blocked. The active ones are all in the carrier's
//      state, so it never waits in one heap while it keeps another from stopping.
//   2. A blocked thread is parked. Only such a thread changes carriers, under its world's claim.
//   3. There is one way back to RUNNING: say so, then look for a stop, and if there is one go back
//      and wait. A stopper sets its claim and then looks at the states. All four are seq_cst, so at
//      least one sees the other.
//   4. A stopper passes a dormant thread by, so one that finds itself dormant goes back too, and
//      takes the claim to be woken.
#ifndef EBB_ENGINE_CARRIER_H
#define EBB_ENGINE_CARRIER_H

#include "engine/claim.h"

typedef enum { THREAD_PARKED, THREAD_STILL, THREAD_RUNNING } thread_state;

typedef struct carrier {
  // Others take the lock to ask the active threads to stop, or to take a blocked one away. So it is
  // needed to change either list, and to read `blocked`.
  spinlock lock;
  struct thread *active, *blocked;  // Newest first.

  // The rest is its own.
  thread_state state;
  int os_id;                    // 0 until it is first needed.
  int regions;                  // Blocking regions entered here, less those left here,
  const struct thread *region;  // and whose was entered last. That thread may be gone.
  bool is_forking;              // Between the handlers of a fork.
  bool fork_is_whole;           // That fork has seen every other thread stop.
  bool stop_was_jammed;         // See stop.c.
  unsigned exit_rounds;         // Calls of ebb's key destructor so far.
  bool has_retired;  // It was one of ebb's own. If it is the last, it will run the exit handlers.
  unwind_notice *notice;
  bool awaits_unwinding;  // The notice is started.
} carrier;

#define FOR_EACH_ACTIVE(t, c) for (struct thread *t = (c)->active; t; t = t->sibling)

INTERNAL carrier *carrier_current(void);
INTERNAL int carrier_os_id(carrier *c);

// ---- States. Each call is made by the carrier's own OS thread.

INTERNAL bool carrier_park(carrier *c);  // False if it was parked already.
INTERNAL void carrier_resume(carrier *c);
INTERNAL void carrier_hold_still(carrier *c);  // A parked carrier stays parked,
INTERNAL void carrier_move_on(carrier *c);     // and this then does nothing.

// Safepoint. WAIT_UNTIL, delaying no collection. The condition may not touch the heap.
#define SLEEP_UNTIL(t, b, condition, deadline)             \
  __extension__({                                          \
    carrier_park((t)->carrier);                            \
    bool is_in_time_ = WAIT_UNTIL(b, condition, deadline); \
    carrier_resume((t)->carrier);                          \
    is_in_time_;                                           \
  })

// ---- Lists. A thread is blocked if its `blocking` is not 0. It joins or leaves the active ones
// only while their carrier is parked.

// These three need the claim of the thread's world. The last is for any OS thread, and is false if
// the thread has been recalled. `call` is blamed if it is simply not blocked.
INTERNAL void carrier_add(carrier *c, struct thread *t);
INTERNAL void carrier_remove(struct thread *t);
INTERNAL bool carrier_take_away(struct thread *t, const char *call);

INTERNAL void carrier_set_blocking(struct thread *t, unsigned blocking);

INTERNAL struct thread *carrier_find_active(const carrier *c, const ebb_heap *h);
// The thread for a heap: one that is active, or else the last to block.
INTERNAL struct thread *carrier_find(carrier *c, const ebb_heap *h);
// The same, but a blocked one becomes active before anyone can take it away, until it is given back
// with the `blocking` that it had.
INTERNAL struct thread *carrier_recall(carrier *c, const ebb_heap *h, unsigned *blocking);
INTERNAL void carrier_give_back(struct thread *t, unsigned blocking);
INTERNAL void carrier_recall_all(carrier *c);                   // For good.
INTERNAL bool carrier_has(carrier *c, const struct thread *t);  // Does not read `t`.

#endif
