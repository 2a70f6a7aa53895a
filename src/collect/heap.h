// A heap, and the collector's two cycles. young.c and full.c have their phases, and cycle.c drives
// them.
//
// A cycle begins with a snapshot, in a pause, and keeps all that was reachable then. What is
// allocated afterwards is new: that cycle neither traces nor frees it.
#ifndef EBB_COLLECT_HEAP_H
#define EBB_COLLECT_HEAP_H

#include "lifetime/lifetime.h"
#include "policy/policy.h"

typedef enum {
  CAUSE_ALLOCATION,  // The pacer has called for a cycle.
  CAUSE_PROGRESS,    // A phase of the cycle has run out of work.
  CAUSE_REQUEST,
  CAUSE_EXTERNAL,
  CAUSE_IDLE,
  CAUSE_FULL_HEAP,
  CAUSE_STRESS,
  CAUSE_INSPECTION,
} pause_cause;

// The young cycle that is under way, or the last snapshot.
typedef struct {
  int64_t start, held_up_before;
  size_t taken, allocated;  // Between the snapshot before and its own.
  uint64_t allocated_before;
  size_t survived;
  uint64_t first_pause;
  spinlock card_lock;
  size_t card_cursor, card_end;
} young_state;

// A stop of the world, and what was done in it.
typedef struct {
  thread *owner;
  pause_cause cause;
  int64_t start, stopped, end;
  cycle_phase phase_before;
  size_t bytes_before, bytes_after;
  bool has_collected, compacted;
  uint64_t young_number;  // Of the young cycle that ended in it, or 0,
  young_state young;      // and that cycle.
  int64_t young_ns;       // Spent on any.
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

// The full cycle that is under way, or the last.
typedef struct {
  pause_cause cause;
  int64_t start, marking_end;
  size_t bytes_before;
  size_t taken_before;  // Between the snapshot before and its own.
  size_t live_bytes;    // So far in the sweep. Guarded by the space's lock.
  bool is_fragmented, is_short, splits_pages;
  uint32_t evacuated;           // Sparse pages dealt with so far.
  uint32_t failed_evacuations;  // Pauses in a row whose young cycle took too long.
} cycle_state;

// What the threads that work on one cycle share. Each field is atomic.
typedef struct {
  _Alignas(64) size_t work;  // See cycle_history.
  int64_t work_ns;
  uint32_t steppers;  // Threads in the middle of a step.
  bool is_ripe;       // The phase seems to have no work left.
  bool is_hungry;     // A marker would like some of another's work.
} cycle_progress;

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
  young_state young;
  cycle_state cycle;
  uint64_t pause_count, young_started, young_finished;
  uint64_t cycles_started, cycles_finished;  // Full ones.
  bool is_held;     // Only the thread that drives the full one may advance it.
  bool is_drained;  // And has driven it to EBB_MARK_DRAINED.
  int64_t external_trigger;
  uint64_t external_at_sweep;
  size_t entries_at_sweep;

  _Alignas(64) ebb_stats stats;  // Each field is atomic.
  int64_t external_bytes, external_low;
  uint64_t external_added;
  bool is_processing;  // One thread at a time, since the work is all under one lock.
  cycle_progress progress[CYCLE_KINDS];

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

static inline bool heap_is_paused(const ebb_heap *h) {
  return claim_read(&h->world.claim) == CLAIM_MOVE;
}

static inline bool cycle_is_marking(const ebb_heap *h, cycle_kind kind) {
  return kind == CYCLE_YOUNG ? h->space.young_phase == YOUNG_MARKING
                             : h->space.phase == PHASE_MARKING;
}

// Whether there may be work for whoever comes by.
static inline bool cycle_has_steps(const ebb_heap *h, cycle_kind kind) {
  const space *s = &h->space;
  return !PEEK(h->progress[kind].is_ripe) &&
         (kind == CYCLE_YOUNG
              ? s->young_phase != YOUNG_IDLE
              : s->phase != PHASE_IDLE && s->phase != PHASE_EVACUATING && !h->is_held);
}

static inline bool full_wants_pause(const ebb_heap *h) {
  return h->space.phase != PHASE_IDLE && !h->is_held && !cycle_has_steps(h, CYCLE_FULL);
}

// When a pause should stop taking on work. If a late thread has cost the whole goal already,
// hurrying would only waste memory as well.
static inline int64_t pause_deadline(const pause_record *p) {
  int64_t goal = p->owner->heap->pause_goal;
  int64_t start = p->stopped - p->start > goal ? p->stopped : p->start;
  return goal == EBB_FOREVER ? goal : deadline_after(start, goal / 100 * PAUSE_WORK_PERCENT);
}

// ---- pause.c. All are safepoints.

// False if another pause came first, or the others did not stop within `patience`.
INTERNAL bool pause_try_begin(pause_record *p, thread *t, pause_cause cause, int64_t patience);
INTERNAL void pause_begin(pause_record *p, thread *t, pause_cause cause);
INTERNAL void pause_end(pause_record *p);
INTERNAL void count_hold_up(ebb_heap *h, hold_up why, int64_t ns);  // Not a safepoint.

// ---- young.c and full.c. Those that are given a pause need it; the rest are steps, and are false
// when there is nothing left to take.

INTERNAL void snapshot_take(pause_record *p, cycle_kind kind);
INTERNAL void young_start(pause_record *p);
INTERNAL bool young_advance(pause_record *p, int64_t deadline);  // True if none is under way now.
INTERNAL bool young_settle_some(ebb_heap *h);

INTERNAL void full_start(pause_record *p, pause_cause cause, bool may_evacuate);
INTERNAL void full_advance(pause_record *p, int64_t deadline);
INTERNAL void full_finish(pause_record *p);  // Once it has swept, whatever is left to evacuate.
INTERNAL bool full_process_some(thread *t);
INTERNAL bool full_sweep_some(ebb_heap *h);

// ---- mark.c

INTERNAL void mark_roots(thread *t, cycle_kind kind);  // In a pause.
// Marks until the deadline or a request to stop. False if it found nothing to do.
INTERNAL bool mark_step(thread *t, cycle_kind kind, int64_t deadline);
INTERNAL bool mark_has_work(ebb_heap *h, cycle_kind kind);  // In a pause.
INTERNAL void mark_one(thread *t, word object);             // Likewise. It is marked already.
INTERNAL void mark_children(thread *t, cycle_kind kind, word object);  // The caller may trace it.

// ---- cards.c

INTERNAL void cards_begin(ebb_heap *h);  // After a snapshot.
INTERNAL bool cards_are_left(const ebb_heap *h);
INTERNAL bool cards_clean_some(ebb_heap *h);

// ---- change.c. The first three need a pause.

INTERNAL void changes_end(ebb_heap *h);
INTERNAL void changes_take_snapshot(ebb_heap *h, cycle_kind kind);
INTERNAL void changes_reopen(thread *t);
INTERNAL void clone_adopt_slots(thread *t, word clone, word original);  // It has a trace function.

// ---- evacuate.c and compact.c. In a pause.

INTERNAL void evacuation_choose(pause_record *p, bool is_eager);
INTERNAL bool evacuate_some(pause_record *p);  // True when none is left.
INTERNAL void evacuation_finish(ebb_heap *h);
INTERNAL void compact(pause_record *p);

// ---- cycle.c

// False if it found nothing to do.
INTERNAL bool cycle_step(thread *t, cycle_kind kind, int64_t deadline);
// Sets and returns is_ripe, after a step that found nothing.
INTERNAL bool cycle_check_ripe(ebb_heap *h, cycle_kind kind);
// One step. Safepoint, unless it returns true.
INTERNAL bool cycle_work_until_ripe(thread *t, cycle_kind kind);

// Every pause first advances a young cycle that is under way.
typedef enum {
  INTENT_PACE,     // Whatever the pacer says. A held cycle is left alone.
  INTENT_YOUNG,    // Starts a young cycle. Likewise.
  INTENT_FULL,     // Advances the full cycle, and starts one if there is none.
  INTENT_ADVANCE,  // Starts none.
  INTENT_HOLD,     // The same, and the cycle stays held.
} pause_intent;
INTERNAL void collect_in_pause(pause_record *p, pause_intent intent);
// Safepoint. One step or pause towards the next phase. False if the others would not stop.
INTERNAL bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience);
// Safepoints. Each runs a whole new cycle.
INTERNAL bool cycle_run(thread *t, pause_cause cause, int64_t patience);
INTERNAL void cycle_run_young(thread *t, pause_cause cause);
// The same within the pause, and the second compacts.
INTERNAL void collect_young_in_pause(pause_record *p);
INTERNAL void collect_and_compact(pause_record *p, bool clears_soft);
INTERNAL void release_free_memory(thread *t);

// ---- pace.c

INTERNAL heap_usage heap_usage_now(const ebb_heap *h);
INTERNAL cycle_kind pace_cycle_due(const ebb_heap *h, pause_cause *cause);
// Safepoint. Collects or helps, as the allocation of `bytes` more calls for.
INTERNAL void pace(thread *t, size_t bytes);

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
