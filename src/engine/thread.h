// The threads of one heap, the collector's own among them.
//
// A running thread may touch the heap, and no pause can begin; so whatever changes only in pauses
// is constant between two of its safepoints. The thread that runs a pause is parked too, and has
// the world's claim. carrier.h has a thread's states.
#ifndef EBB_ENGINE_THREAD_H
#define EBB_ENGINE_THREAD_H

#include "engine/carrier.h"
#include "memory/space.h"
#include "policy/policy.h"

// A front end may keep more after it: see `thread_bytes`.
typedef struct thread {
  ebb_thread fast;
  ebb_heap *heap;
  space *space;  // These three are parts of that.
  struct world *world;
  struct entry_table *entries;
  stack gray[CYCLE_KINDS];

  uint32_t state;  // A thread_state.
  unsigned busy;   // See BUSY.
  unsigned blocking, attachments;
  unsigned recalls;  // Callbacks that have made it active. Guarded by its carrier's lock.
  bool is_collector, checks_calls;
  bool was_stopped;      // It was running when the last stop was asked for.
  bool is_dormant;       // See threads_lull. Guarded by the claim.
  bool owes_pacing;      // It should take the slow path though no stop is asked.
  bool frames_are_void;  // Its stack is being unwound. Until it next runs, that is not to be read.
  int os_id;
  carrier *carrier;                   // NULL while it is blocked and handed off.
  struct helper *helper;              // If it is one of ebb's own.
  struct thread *next, **world_link;  // In its world.
  struct thread *sibling, **link;     // In one of its carrier's lists.
} thread;

typedef struct world {
  bool always_polls;
  bool has_forked;  // Changed with the claim.
  bool is_torn;     // By a fork: see fork_child.c.
  unsigned cores;

  thread *threads;  // Guarded by the claim. The dormant ones come last.
  unsigned program_threads;
  unsigned stopped_threads;  // Those of them that the last stop found running.
  int late_thread;           // The last to reach the last stop,
  int64_t late_ns;           // and how long that took.
  unsigned respites;         // In a row, since the last stop that succeeded.
  int64_t respite_end;       // Until then, a pause that can wait does.

  int64_t jammed_since;  // When a stop first found that thread waiting to fork, or 0.
  _Alignas(64) claim claim;
  uint32_t still_threads;
  uint32_t long_workers;  // See long_work_begin.
  bool fork_waits;        // For the claim.
  bell arrivals;          // A thread has stopped running, or one of those has changed.

  // Since the last snapshot: the room in pages handed out, and other work for a young cycle.
  _Alignas(64) size_t taken_bytes;
  uint64_t allocated_bytes;

  struct world *next;  // In the registry.
} world;

#define FOR_EACH_AWAKE(t, w) for (thread *t = (w)->threads; t && !t->is_dormant; t = t->next)

static inline thread *thread_of(ebb_thread *t) { return (thread *)t; }

static inline bool thread_is_running(const thread *t) {
  return SEQ_LOAD(t->state) == THREAD_RUNNING;
}

// For loops of collector work, which must not keep a stop waiting.
static inline bool thread_should_yield(const thread *t) {
  return PEEK(t->state) == THREAD_RUNNING && PEEK(t->world->claim.purpose) >= CLAIM_MOVE;
}

// To the end of the block, the thread is changing the collector's state with no lock held. The
// child of a fork that could not stop the thread reads this. It costs no fence, because the child
// sees a thread's stores in the order in which they were made.
#define BUSY(t) \
  thread *busy_ __attribute__((cleanup(thread_busy_end), unused)) = thread_busy_begin(t)

ALWAYS_INLINE thread *thread_busy_begin(thread *t) {
  POKE(t->busy, t->busy + 1);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return t;
}

ALWAYS_INLINE void thread_busy_end(thread *const *t) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  POKE((*t)->busy, (*t)->busy - 1);
}

// ---- carrier.c

INTERNAL void thread_poll(thread *t);
INTERNAL void thread_arm(thread *t);  // Opens the inline paths again, unless a stop is asked.

// ---- stop.c. The caller is not running, and but for the last call has the claim.

INTERNAL void world_ask_to_stop(world *w, claim_purpose purpose);
// False if it had to give way, or ran out of patience. Either way the caller lowers the claim.
INTERNAL bool world_stop(world *w, claim_purpose purpose, int64_t patience);
// For a pause that can wait: false if a thread is in long work, or has long been asleep on a lock.
INTERNAL bool world_stop_if_convenient(world *w);
INTERNAL void world_await_turn(world *w, claim_purpose purpose, int64_t patience);  // After that.

// Whether the caller's last stop failed in a way that trying again will not mend. If so, it has an
// error.
static inline bool stop_was_jammed(void) { return carrier_current()->stop_was_jammed; }

// Between these a running thread is far from a safepoint, so a pause that can wait is not asked
// for.
static inline void long_work_begin(world *w) {
  SEQ_ADD(w->long_workers, 1);
  bell_ring(&w->arrivals);
}
static inline void long_work_end(world *w) {
  SEQ_ADD(w->long_workers, UINT32_MAX);
  bell_ring(&w->arrivals);
}

// With one core, or a quota of one, spinning takes its time from whoever is awaited.
static inline bool world_has_core_to_spin_on(const world *w) {
  return w->cores > 1 && PEEK(w->stopped_threads) <= w->cores;
}

// ---- members.c

INTERNAL thread *thread_new(ebb_heap *h);  // Not yet joined; NULL if there is no memory.
INTERNAL bool world_join(thread *t);  // Safepoint. From then on `t` runs on the calling OS thread.
INTERNAL void thread_hand_in(thread *t);  // Publishes the collector work that it has.
// A dormant thread is parked and has nothing to hand in, so stops and pauses pass it by. It cannot
// run until it has been woken. In a pause, this makes dormant each thread that `may_lull`.
INTERNAL void threads_lull(world *w, bool (*may_lull)(const thread *t));
INTERNAL void thread_wake(thread *t);  // With the claim, if it is dormant.
// Both free `t`.
INTERNAL void thread_leave(thread *t);  // Safepoint. However deeply it is attached or blocked.
INTERNAL void thread_drop(thread *t);   // One that no carrier lists, with the claim.

// ---- registry.c

typedef struct {
  claim claim;
  spinlock lock;  // Either is enough to read the list.
  world *first;
  unsigned forks;  // Threads between the handlers of a fork.
  int forker;      // The OS thread whose fork has stopped every world, until that ends or lapses.
} registry;
INTERNAL registry *registry_get(void);
INTERNAL void registry_change(world *w, bool adds);
INTERNAL world *registry_find(word address, const world *except);  // Whose range holds it, or NULL.

// ---- forking.c and fork_child.c

INTERNAL bool fork_handlers_install(void);  // Once. False if that failed.
INTERNAL void fork_end_in_child(void);
INTERNAL bool fork_is_under_way(void);
INTERNAL void world_check_whole(const world *w);  // Dies if it is torn.

static inline bool thread_is_lost(const thread *t) {  // In the child.
  return t->carrier && t->carrier != carrier_current();
}

// What has been seen of a thread that a fork waits for, or of the forking one. Zeroed is nothing.
typedef struct {
  int os_id;
  unsigned looks;
  int64_t start;
} fork_watch;
// A thread that a fork has stopped calls this every FORK_WATCH_NS.
INTERNAL void fork_lapse_if_stuck(fork_watch *watch);

#endif
