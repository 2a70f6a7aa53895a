// A heap, and the collector's phases. cycle.c orders them.
//
// Every collecting pause begins with a young collection, after which nothing is young and nothing
// is CHANGING. The rest of a full collection is done in short steps by running threads, the
// collector's and the program's alike, so a pause never finds a step half done.
#ifndef EBB_COLLECT_HEAP_H
#define EBB_COLLECT_HEAP_H

#include "lifetime/lifetime.h"
#include "policy/policy.h"

typedef enum {
  CAUSE_ALLOCATION,  // The nursery is full, or the old space has reached its trigger.
  CAUSE_PROGRESS,    // A phase of the cycle has run out of work.
  CAUSE_REQUEST,
  CAUSE_EXTERNAL,
  CAUSE_IDLE,
  CAUSE_FULL_HEAP,
  CAUSE_STRESS,
  CAUSE_INSPECTION,
} pause_cause;

// A stop of the world, and what was done in it.
typedef struct {
  thread *owner;
  pause_cause cause;
  int64_t start, stopped, end;
  cycle_phase phase_before;
  size_t bytes_before, bytes_after;
  bool collected_young, compacted;
  young_report young;
  size_t evacuated_pages;
  int cancellation;  // As its owner had it.
} pause_record;

// Why a thread was held up.
typedef enum {
  HELD_BY_PAUSE,
  HELD_IN_VAIN,
  HELD_BY_PACING,
  HELD_BY_FULL_HEAP,
  HELD_BY_FINALIZERS
} hold_up;

// How the layers above learn what happens.
typedef struct {
  void (*entered_phase)(ebb_heap *h);     // In a pause.
  void (*paused)(const pause_record *p);  // The others run again, but no new pause can begin.
  void (*delayed)(ebb_heap *h, hold_up why, int64_t ns);  // By anything but a pause, until now.
} observer;

// The cycle in progress, or the last.
typedef struct {
  pause_cause cause;
  int64_t start, marking_end;
  size_t bytes_before;
  size_t promoted_before;  // Between the start of the cycle before and its own,
  int64_t program_ns;      // in this much of the program's time.

  size_t promoted_at_phase;  // heap->promoted when the present phase began.
  uint64_t allocated_at_start;
  uint32_t evacuated;      // Sparse pages dealt with so far.
  uint32_t failed_copies;  // Young collections that have kept evacuation waiting.
  bool gives_up;           // On the sparse pages that are left.
  bool is_short_of_memory;
  uint32_t sweep_cursor, sweep_end;  // Guarded by the space's lock.
} cycle_state;

typedef struct {
  const char *name;
  bool is_collector;
  size_t stack_bytes;        // 0 for the default.
  void (*serve)(thread *t);  // Until there has long been no work, or the heap is closing.
  bool (*has_work)(const ebb_heap *h);  // Never once it is closing.
} helper_job;

typedef enum { HELPER_ABSENT, HELPER_PRESENT, HELPER_CLOSED } helper_state;

// A place for one of ebb's own threads.
typedef struct helper {
  const helper_job *job;
  uint32_t state;
  bool was_started;
  bool has_failed;  // The last attempt to start it.
  bell changed;     // It has become absent. Its job may ring this too.
  bool has_last;    // These two belong to whoever has changed the state from absent.
  pthread_t last;   // A thread that has retired, and has yet to be joined.
} helper;

enum { WORKERS_MAX = 64 };

struct ebb_heap {
  space space;
  world world;
  lifetime lifetime;
  ebb_options options;  // With the defaults filled in.
  int64_t pause_goal;   // EBB_FOREVER for none.
  // Set by the layers above. `check` runs with the world stopped, and dies on a fault.
  void (*check)(ebb_heap *heap, const char *when);
  const observer *observer;
  struct recorder *recorder;

  // These change only in pauses.
  pacer pacer;
  nursery_policy nursery;
  cycle_state cycle;
  uint64_t cycles_started, cycles_finished;
  uint64_t fragmented_until;  // A number of cycles started.
  bool is_held;               // Only the thread that drives the cycle may advance it.
  bool is_drained;            // And has driven it to EBB_MARK_DRAINED.
  size_t nursery_limit;
  double survival;         // The share of this nursery that is expected to be promoted.
  double hole_miss_share;  // Of what is promoted, the share that fits no hole.
  size_t promoted;         // Since the last cycle began.
  uint64_t allocated_at_young;
  int64_t last_young_end, held_up_at_start;
  int64_t external_trigger;
  uint64_t external_at_sweep;
  size_t side_bytes_at_sweep;

  _Alignas(64) ebb_stats stats;  // Each field is atomic.
  int64_t external_bytes, external_low;
  uint64_t external_added;
  int64_t marking_ns, pacing_ns;
  uint32_t steppers;   // Threads in the middle of a step.
  bool is_ripe;        // The phase seems to have no work left.
  bool is_processing;  // One thread at a time, since the work is all under one lock.
  bool is_hungry;      // A marker would like some of another's work.

  _Alignas(64) helper workers[WORKERS_MAX];
  unsigned workers_wanted, worker_count;
  bool has_used_workers;  // The heap has grown enough for them to be worth starting.
  bool wants_workers;     // And has not long been idle.
  bool is_closing;
  uint32_t work_signal;  // Changes when there may be work for them.
  bell has_work;
  bool wants_warm_pages, had_activity;
  uint64_t allocated_at_idle;  // When the first of them last collected for an idle program.
  helper finalizer;
  bool finalizer_is_busy;
  uint64_t finalizers_run;
  signal_mask host_signals;  // Those blocked by the last of the program's threads to collect.
};

static inline ebb_heap *heap_of_world(world *w) {
  return (ebb_heap *)((char *)w - offsetof(ebb_heap, world));
}

static inline size_t heap_footprint(const ebb_heap *h) {
  return size_less(PEEK(h->space.pages_in_use) * PAGE_BYTES, PEEK(h->space.released_bytes));
}
static inline size_t heap_occupied(const ebb_heap *h) {
  return size_less(heap_footprint(h), PEEK(h->space.hole_bytes));
}

static inline void heap_note_useless_bytes(ebb_heap *h, size_t bytes) {
  enum { FRAGMENTED_CYCLES = 16 };
  if (bytes > size_max(heap_footprint(h) / 16, 32 * MIB))
    h->fragmented_until = h->cycles_started + FRAGMENTED_CYCLES;
}

static inline bool heap_is_fragmented(const ebb_heap *h) {
  return h->cycles_started < h->fragmented_until;
}

static inline size_t heap_memory_worth_keeping(const ebb_heap *h) {
  return size_max(h->pacer.goal, heap_footprint(h) + h->nursery_limit) +
         PEEK(h->space.released_bytes) + 4 * HUGE_PAGE;
}

// When a share of the pause goal, counted from the request to stop, is used up. If a late thread
// has cost the whole goal already, hurrying would only waste memory as well.
static inline int64_t pause_deadline(const pause_record *p, int percent) {
  int64_t goal = p->owner->heap->pause_goal;
  int64_t start = p->stopped - p->start > goal ? p->stopped : p->start;
  return goal == EBB_FOREVER ? goal : deadline_after(start, goal / 100 * percent);
}

// ---- pause.c. All are safepoints.

// False if another pause came first, or the others did not stop within `patience`.
INTERNAL bool pause_try_begin(pause_record *p, thread *t, pause_cause cause, int64_t patience);
INTERNAL void pause_begin(pause_record *p, thread *t, pause_cause cause);
INTERNAL void pause_end(pause_record *p);
INTERNAL void count_hold_up(ebb_heap *h, hold_up why, int64_t ns);  // Not a safepoint.

// ---- young.c and copy.c

INTERNAL void young_collect(pause_record *p);
INTERNAL void young_prepare_next(ebb_heap *h);  // Sizes the nursery and sets the barriers.
// Leaves the survivors forwarded or `used`, or leaves the nursery as it was.
INTERNAL young_outcome young_copy(pause_record *p, size_t *survived);

// ---- promote.c: room in old pages for copies, during a pause

typedef struct {
  hole small, medium;
  uint32_t pages;  // Linked by next_young.
} promoter;
#define PROMOTER_START ((promoter){.pages = NO_PAGE})
// The address for an object, or 0.
INTERNAL word promote_slow(space *s, promoter *to, size_t bytes, bool is_aligned);
INTERNAL void promoter_finish(space *s, promoter *to);
INTERNAL void promote_range(space *s, size_t from, size_t to);  // Word indices.

// `bytes` is at least 16.
ALWAYS_INLINE void copy_words(word to, word from, size_t bytes) {
  if (UNLIKELY(bytes > 256)) {
    memcpy((void *)to, (void *)from, bytes);
    return;
  }
  memcpy((void *)to, (void *)from, 16);
  for (size_t i = 16; i + 16 < bytes; i += 16) {
    memcpy((void *)(to + i), (void *)(from + i), 16);
    __asm__("" : "+r"(i));  // Or the loop becomes a call.
  }
  memcpy((void *)(to + bytes - 16), (void *)(from + bytes - 16), 16);
}

ALWAYS_INLINE word promote_copy(space *s, promoter *to, word object, word header, size_t bytes) {
  word start = to->small.cursor;
  if (LIKELY(start + bytes <= to->small.end && !object_is_aligned(header)))
    to->small.cursor += bytes;
  else if (!(start = promote_slow(s, to, bytes, object_is_aligned(header))))
    return 0;
  copy_words(start, object - WORD_BYTES, bytes);
  return start + WORD_BYTES;
}

// ---- mark.c

INTERNAL void mark_roots(thread *t);  // In a pause.
// Marks until the deadline or a request to stop. False if it found nothing to do.
INTERNAL bool mark_step(thread *t, int64_t deadline);
INTERNAL bool mark_has_work(ebb_heap *h);
INTERNAL void mark_one(thread *t, word object);       // In a pause.
INTERNAL void mark_children(thread *t, word object);  // The caller may trace it.

// ---- change.c

INTERNAL void changes_forget(ebb_heap *h, bool hides_slots);            // In a pause.
INTERNAL void changes_reopen(thread *t);                                // Likewise.
INTERNAL void clone_adopt_slots(thread *t, word clone, word original);  // It has a trace function.

// ---- sweep.c

INTERNAL void sweep_begin(ebb_heap *h);
INTERNAL bool sweep_some(ebb_heap *h);  // False when no page is left to take.

// ---- evacuate.c

INTERNAL void evacuation_choose(ebb_heap *h, bool is_eager, int64_t deadline);
INTERNAL bool evacuation_scan_some(ebb_heap *h);
INTERNAL bool evacuate_some(pause_record *p);  // True when none is left.
INTERNAL void evacuation_finish(ebb_heap *h);

// ---- compact.c. In a pause, between cycles.

INTERNAL void compact(ebb_heap *h, bool into_fresh_pages);

// ---- cycle.c

INTERNAL bool cycle_step(thread *t, int64_t deadline);  // False if it found nothing to do.
// Sets and returns is_ripe, after a step that found nothing.
INTERNAL bool cycle_check_ripe(ebb_heap *h);
INTERNAL bool cycle_wants_pause(const ebb_heap *h);
typedef enum {
  INTENT_YOUNG,    // Starts a cycle if the pacer says so, and leaves a held one alone.
  INTENT_START,    // Starts one if none is running.
  INTENT_ADVANCE,  // Starts none.
  INTENT_HOLD,     // The same, and the cycle stays held.
} pause_intent;
// A young collection, and then whatever the cycle is ready for.
INTERNAL void collect_in_pause(pause_record *p, pause_intent intent);
INTERNAL bool cycle_work_until_ripe(thread *t);  // Safepoint, unless it returns true. One step.
// Safepoint. One step or pause towards the next phase. False if the others would not stop.
INTERNAL bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience);
INTERNAL bool cycle_run(thread *t, pause_cause cause, int64_t patience);  // A whole new one.
// A whole cycle and a compaction, all in the pause.
INTERNAL void collect_and_compact(pause_record *p, bool clears_soft);
INTERNAL void release_free_memory(thread *t);

// ---- pace.c

INTERNAL size_t pace_occupied(const ebb_heap *h);
INTERNAL bool pace_should_start_cycle(const ebb_heap *h, pause_cause *cause);
// Safepoint. Collects or helps, as the allocation of `bytes` more calls for.
INTERNAL void pace(thread *t, size_t bytes);
INTERNAL bool pace_prefers_holes(const ebb_heap *h);

// ---- helpers.c

INTERNAL thread *thread_new(ebb_heap *h);            // Not yet joined; NULL if there is no memory.
INTERNAL bool helper_start(ebb_heap *h, helper *x);  // Unless it is there. False on failure.
INTERNAL void helper_replace(ebb_heap *h, helper *x);  // Its own thread, which is ending early.
INTERNAL void helper_close(helper *x);  // The heap is closing, and the caller is not running.

static inline void finalizer_thread_summon(ebb_heap *h) {
  if (UNLIKELY(SEQ_LOAD(h->lifetime.due.count))) helper_start(h, &h->finalizer);
}

// ---- workers.c

INTERNAL void workers_init(ebb_heap *h);
INTERNAL void workers_start(ebb_heap *h);
INTERNAL void workers_wake(ebb_heap *h);
INTERNAL void workers_stop(ebb_heap *h);  // The heap is closing, and the caller is not running.

// A finalizer that registers itself again must not keep them at work.
static inline void workers_note_activity(const thread *t) {
  ebb_heap *h = t->heap;
  if (LIKELY(PEEK(h->had_activity)) || t->helper) return;
  SEQ_STORE(h->had_activity, true);  // seq_cst: pairs with dismiss_workers.
  if (PEEK(h->has_used_workers)) workers_start(h);
}

#endif
