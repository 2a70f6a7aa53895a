// The threads of one heap, the collector's own among them, and what each keeps for the collector.
//
// A thread is running or parked. A running thread may touch the heap, and no pause can begin; so
// whatever changes only in pauses is constant between two of its safepoints. The thread that runs
// a pause is parked too, and holds the world's mutex.
#ifndef EBB_MUTATOR_THREAD_H
#define EBB_MUTATOR_THREAD_H

#include "heap/scan.h"

typedef struct {
  word *items;
  size_t count, capacity;
} word_list;

// A stack as a conservative scan sees it. Its top, with the registers, is a copy, because those
// frames may be gone by then.
enum { THREAD_VIEW_WORDS = 256, COROUTINE_VIEW_WORDS = 64 };
typedef struct {
  word low, high;  // From the stack pointer to the stack's base.
  void *side_stack;
  size_t copied;
} stack_view;

typedef struct {
  stack_view view;
  word top[THREAD_VIEW_WORDS];
} thread_view;

struct ebb_coroutine {
  void **roots;
  word stack_high;
  void (*release)(void *data);
  void *data;
  stack_view view;
  word top[];
};

// A blocking region that an attach inside it has suspended.
typedef struct suspended_region {
  struct suspended_region *outer;
  unsigned blocking, attachments;
  thread_view stack;
} suspended_region;

// An OS thread. Its threads, one per heap, park and resume together.
typedef struct {
  spinlock lock;  // Guards the list against those who ask it to stop.
  struct thread *threads;
} carrier;

enum { OVERWRITTEN_MAX = 128 };

typedef struct thread {
  ebb_thread fast;
  space *space;
  struct world *world;
  struct lifetime *lifetime;
  ebb_heap *heap;

  hole buffer;             // Its cursor is out of date: fast.cursor has it.
  hole medium;             // For objects that do not fit the buffer's holes.
  size_t allocated;        // Not yet added to the world's counts.
  uint64_t reported;       // Added to them.
  size_t sample_rate;      // The profiler's, as it last saw it.
  uint64_t next_sample;    // In bytes that it has allocated,
  word sample_limit;       // and as an address in the buffer. 0 for none.
  stack remembered;        // Old slots that may hold young objects.
  stack changed;           // Objects that are CHANGING.
  stack gray;              // See GRAY_*.
  word_list monitors;      // Pairs: an object that it has locked, and how many times.
  uint8_t least_recorded;  // The least page state of a value whose slot the barrier records.
  size_t overwritten_count;
  word overwritten[OVERWRITTEN_MAX];  // Values that are yet to be shaded.

  uint32_t is_running;
  unsigned blocking, attachments;
  suspended_region *suspended;
  bool is_collector, runs_finalizers, is_held_still;
  bool was_stopped;     // It was running when the last stop was asked for.
  bool owes_pacing;     // It should take the slow path though no stop is asked.
  uint32_t safepoints;  // For `stress`.
  int os_id;
  carrier *carrier;
  struct thread *next, *sibling;

  struct entry *parked;  // See lifetime/parking.c.
  uint32_t wakeups, is_interrupted;
  bool is_unlisted;

  void **shadow_stack;
  word coroutine;     // The running one, or 0.
  void **home_roots;  // The thread's own frames, while a coroutine runs,
  thread_view home;   // and its own stack.
  word stack_low, stack_high;
  thread_view stack;  // While parked.
} thread;

typedef struct {
  word *first;
  size_t count;
} root_range;

typedef struct world {
  space *space;
  bool is_conservative, checks_calls, always_polls;
  unsigned cores;
  size_t remembered_chunks_most;
  bool remembers;  // False while the nursery is to be promoted in place.

  pthread_mutex_t mutex;  // Held to run a pause or to change the list of threads.
  thread *threads;
  unsigned program_threads;
  unsigned stopped_threads;                // Those of them that the last stop found running.
  int late_thread;                         // The last to reach the last stop,
  int64_t late_ns;                         // and how long that took.
  void (*still_waiting)(struct world *w);  // For that thread. Set by the layers above.

  _Alignas(64) uint32_t stop;
  uint32_t sleepers, arrivals, stopper_sleeps;
  uint64_t held_still;  // Threads that are parked but not at a safepoint: see carrier_hold_still.

  _Alignas(64) size_t nursery_bytes;  // Allocation, and other work for the next young collection.
  uint64_t allocated_bytes;
  size_t remembered_chunks;
  bool remembered_overflowed, changed_overflowed;
  chunk_list remembered, changed;

  _Alignas(64) chunk_list gray;
  size_t marked_bytes;
  uint64_t mark_overflows;

  _Alignas(64) spinlock roots_lock;
  root_range *ranges;  // Open addressing, by the first slot.
  size_t range_count, range_capacity;
  word_list callbacks;  // Pairs: a function and its data.
  word_list open;

  struct world *next;  // In the registry.
} world;

static inline thread *thread_of(ebb_thread *t) { return (thread *)t; }

// ---- safepoint.c

INTERNAL carrier *carrier_current(void);
INTERNAL void carrier_park(carrier *c);
INTERNAL void carrier_resume(carrier *c);  // All but those in a blocking region.
// Parks with a promise that nothing moves, for a wait in a call that is no safepoint.
INTERNAL void carrier_hold_still(carrier *c);
INTERNAL void carrier_move_on(carrier *c);
INTERNAL void thread_poll(thread *t);
INTERNAL void thread_arm(thread *t);  // Opens the inline paths again, unless a stop is asked.
// The caller holds the mutex and is parked. False if that took longer than `patience`.
INTERNAL bool world_stop(world *w, int64_t patience);
INTERNAL bool world_stop_at_safepoints(world *w,
                                       int64_t patience);  // Also false if one is held still.
INTERNAL void world_resume(world *w);
// Safepoint. Like os_wait, but delaying no collection.
INTERNAL void thread_sleep(thread *t, uint32_t *address, uint32_t value, int64_t timeout);

// ---- members.c

INTERNAL void world_init(world *w, space *s, const ebb_options *options);
INTERNAL void world_destroy(world *w);
INTERNAL bool world_join(thread *t);   // Safepoint. From then on `t` runs on the calling OS thread.
INTERNAL void world_leave(thread *t);  // Safepoint. Frees `t`.
INTERNAL void world_drop(thread *t);   // The same, for a thread that a fork has left behind.
INTERNAL void thread_migrate(thread *t);  // A parked thread, to the calling OS thread.
INTERNAL void thread_hand_in(thread *t);  // Retires its buffers and publishes its stacks.

// The heaps of this process. The mutex is held across a fork.
typedef struct {
  pthread_mutex_t mutex;
  spinlock lock;  // Either is enough to read the list.
  world *first;
} registry;
INTERNAL registry *registry_get(void);
INTERNAL void registry_change(world *w, bool adds);
INTERNAL world *registry_find(word address, const world *except);  // Whose range holds it, or NULL.

// ---- buffers.c. None is a safepoint.

// Memory for a small object from the pages that the thread has, or 0.
INTERNAL word buffer_take(thread *t, size_t bytes);
INTERNAL bool buffer_refill(thread *t, size_t bytes, bool holes_first);
INTERNAL void buffer_retire(thread *t);
INTERNAL void buffer_report(thread *t);  // Adds what it has allocated to the world's counts.

static inline size_t buffer_unreported(const thread *t) {
  return t->allocated + (t->medium.cursor - t->medium.start) +
         (t->buffer.start ? t->fast.cursor - t->buffer.start : 0);
}

// ---- barrier.c

// An entry on a gray stack is an object, plus:
enum {
  GRAY_ELEMENTS = 1,   // it is the address of an element, from which to go on scanning
  GRAY_KEPT = 2,       // it was reached only from an object that awaits finalization
  GRAY_AMBIGUOUS = 4,  // it is any address, which may lie in an object
  GRAY_TAGS = 7,
};
INTERNAL void gray_overflow(thread *t, word item);
ALWAYS_INLINE void gray_push(thread *t, word item) {
  if (UNLIKELY(!stack_push(&t->space->pool, &t->gray, item))) gray_overflow(t, item);
}
INTERNAL void shade(thread *t, word bits);  // While marking, keeps the object for this cycle.
INTERNAL void shade_overwritten(thread *t);
INTERNAL void barrier_configure(thread *t);  // After the phase or `remembers` changes.
INTERNAL void barrier_update(thread *t, word *slot, word value);  // ebb_store, for a heap slot.
INTERNAL void remember_change(thread *t, word object);

// ---- checks.c

// Under `verify` or `stress`, dies if `t` may not be used here, or `bits` is a stale reference.
INTERNAL void check_call_slow(thread *t, word bits, const char *call);
INTERNAL void check_not_foreign(const thread *t, word bits, const char *call);
static inline void check_call(thread *t, const void *object, const char *call) {
  if (LIKELY(!t->world->checks_calls)) return;
  check_call_slow(t, (word)object, call);
  check_not_foreign(t, (word)object, call);
}
INTERNAL bool address_is_stale(const space *s, word address);
INTERNAL void check_store(thread *t, word *slot, word value);
INTERNAL void refuse_target(thread *t, const void *target, const char *call);

// The object that a call is about, or 0 after failing with EBB_EINVAL or EBB_EIDENTITY.
static inline word target_of(thread *t, const void *target, bool needs_identity, const char *call) {
  if (UNLIKELY(t->world->checks_calls)) check_call_slow(t, (word)target, call);
  word object = object_in(t->space, (word)target);
  if (LIKELY(object && state_at(t->space, object) != PAGE_FREE &&
             !(needs_identity && (object_type(object)->flags & EBB_TYPE_VALUE_))))
    return object;
  refuse_target(t, target, call);
  return 0;
}

// ---- roots.c

INTERNAL bool word_list_reserve(word_list *list, size_t more);
INTERNAL void frames_visit(ebb_visitor *v, void **frame);
INTERNAL void thread_visit_roots(thread *t, ebb_visitor *v);
INTERNAL void world_visit_registered(world *w, ebb_visitor *v);
INTERNAL void world_visit_roots(world *w, ebb_visitor *v);  // Both, in a pause.

// ---- stacks.c

INTERNAL void view_capture(stack_view *view, word *top, size_t capacity, word high);
INTERNAL void world_visit_ambiguous(world *w, ebb_visitor *v);
INTERNAL const ebb_type *coroutine_type(void);
INTERNAL void coroutine_visit_ambiguous(ebb_visitor *v, ebb_coroutine *coroutine);

static inline word thread_stack_base(const thread *t) {
  return t->coroutine ? ((ebb_coroutine *)t->coroutine)->stack_high : t->stack_high;
}

#endif
