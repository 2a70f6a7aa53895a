// The engine: what libebb and libgc share above memory/. It stops threads, shares out marking, runs
// the workers and sizes the heap. It knows no object format, and no order for a cycle's phases: a
// front end supplies those.
//
// A cycle begins with a snapshot, in a pause, and keeps all that was reachable then. What is
// allocated afterwards is new: that cycle neither traces nor frees it.
#ifndef EBB_ENGINE_HEAP_H
#define EBB_ENGINE_HEAP_H

#include "engine/entries.h"

typedef enum {
  CAUSE_ALLOCATION,  // The pacer has called for a cycle.
  CAUSE_PROGRESS,    // A phase of the cycle has run out of work.
  CAUSE_REQUEST,
  CAUSE_EXTERNAL,
  CAUSE_DUTIES,
  CAUSE_TIME,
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
  int64_t ends_by;  // If its owner has less time than the goal allows. Otherwise 0.
  cycle_phase phase_before;
  size_t bytes_before, bytes_after;
  int64_t verifying_ns;  // So far. It does not come out of the time for work.
  bool has_collected, compacted;
  struct {
    uint64_t number;  // Of the young cycle that ended in it, or 0.
    bool began_here;
    size_t allocated, survived;
    int64_t work_ns;  // Spent on any.
  } young;
  size_t evacuated_pages;
  const char *excuse;  // If the front end knows why it has to be long.
  int cancellation;    // As its owner had it.
} pause_record;

typedef enum {
  DELAY_BY_PAUSE,
  DELAY_IN_VAIN,
  DELAY_BY_PACING,
  DELAY_BY_FULL_HEAP,
  DELAY_BY_FINALIZERS,
  DELAY_BY_DESCRIPTORS,
  DELAY_BY_TRACING,
  DELAY_BY_CLEARING,
} delay_cause;

// What a library adds to the engine. All but the first three may be left out.
typedef struct {
  size_t heap_bytes, thread_bytes;  // Of its own structs, which begin with the engine's.
  // Works on the cycle until the deadline or a request to stop. False if it found nothing to do.
  bool (*step)(thread *t, cycle_kind kind, int64_t deadline);

  bool (*thread_prepare)(thread *t);  // On its own OS thread. False keeps it from joining.
  void (*thread_joined)(thread *t);   // With the claim.
  void (*thread_parks)(thread *t);    // Or goes still.
  void (*thread_resumes)(thread *t);  // From being parked.
  void (*thread_hands_in)(thread *t);
  void (*thread_drops)(thread *t);
  size_t (*thread_unreported)(thread *t);  // Bytes that it has allocated and not yet counted.

  // For a worker that has no step to take. How long it may sleep, or EBB_FOREVER.
  int64_t (*worker_turn)(thread *t);
  // For the first worker. True if it should stay though the program does nothing.
  bool (*period_ends)(thread *t, period_report period);
  void (*after_fork)(ebb_heap *h);  // In the child, while the lost threads are still listed.
} front_end;

// How record/ learns what happens.
typedef struct {
  void (*entered_phase)(ebb_heap *h);     // In a pause.
  void (*paused)(const pause_record *p);  // The others run again, but no new pause can begin.
  void (*delayed)(ebb_heap *h, delay_cause why, int64_t ns);  // By anything but a pause, until now.
  void (*still_waiting)(ebb_heap *h);                         // For the world's `late_thread`.
  void (*after_fork)(ebb_heap *h);                            // In the child.
} observer;

// ---- The parts of a heap

// cycle.c. The full cycle that is under way, or the last. It changes only in pauses.
typedef struct {
  uint64_t started, finished;  // So far.
  cycle_phase breakpoint;      // A phase at which it stands until told to go on, or PHASE_NONE.
  pause_cause cause;
  int64_t start;
  size_t bytes_before;
  size_t taken_before;  // Between the snapshot before and its own.
} full_cycle;

// cycle.c and mark.c. What the threads that work on one cycle share. Each field is atomic.
typedef struct {
  _Alignas(64) size_t work;  // See cycle_history.
  int64_t work_ns;
  uint32_t steppers;  // Threads in the middle of a step.
  bool is_ripe;       // The phase seems to have no work left.
  bool is_hungry;     // A marker would like some of another's work.
  chunk_list gray;
} cycle_progress;

typedef struct {
  const char *name;
  bool is_collector;
  size_t stack_bytes;        // 0 for the default.
  void (*serve)(thread *t);  // Until there has long been no work, or the heap is closing.
  bool (*has_work)(const ebb_heap *h);  // Never once it is closing.
} helper_job;

typedef enum { HELPER_ABSENT, HELPER_PRESENT, HELPER_CLOSED } helper_state;

// helpers.c. A place for one of ebb's own threads.
typedef struct helper {
  const helper_job *job;
  uint32_t state;
  bool was_started;
  bool has_failed;  // The last attempt to start it.
  bell changed;     // It has become absent. Its job may ring this too.
  bool has_last;    // These two belong to whoever has changed the state from absent.
  os_thread last;   // A thread that has retired, and has yet to be joined.
} helper;

// workers.c
typedef struct {
  unsigned wanted, count;
  bool were_started;  // The heap has grown enough for them to be worth it,
  bool are_needed;    // and has not long been idle.
  bool has_pages_to_warm, saw_activity;
  uint32_t signal;  // Changes when there may be work for them.
  bell has_work;
  helper places[WORKERS_MOST];
} worker_set;

// pause.c. The last type whose trace function took long. Its name is a copy, since a type may die.
typedef struct {
  spinlock lock;
  int64_t blamed_at;
  char name[64];
} type_blame;

struct ebb_heap {
  space space;
  world world;
  entry_table entries;
  pacer pacer;  // Changes only in pauses.
  full_cycle full;
  cycle_progress progress[CYCLE_KINDS];
  _Alignas(64) worker_set workers;
  _Alignas(64) ebb_stats stats;  // Each field is atomic.
  uint64_t pause_number;         // Of the last. Inspections count too.
  bool is_closing;
  type_blame slow_type;

  // Fixed at creation.
  _Alignas(64) const front_end *front;
  const observer *observer;
  struct recorder *recorder;  // The observer's own.
  int64_t pause_goal;         // EBB_FOREVER for none.
  ebb_options options;        // With the defaults filled in.
};

static inline ebb_heap *heap_of_world(world *w) {
  return (ebb_heap *)((char *)w - offsetof(ebb_heap, world));
}

static inline bool heap_is_paused(const ebb_heap *h) {
  return claim_read(&h->world.claim) == CLAIM_MOVE;
}

// ---- options.c

// Fills what `given` leaves unset from EBB_OPTIONS and then the defaults, and checks the result.
INTERNAL ebb_status options_resolve(ebb_options *resolved, const ebb_options *given);
// Takes only the options that a live heap can change.
INTERNAL ebb_status options_parse_changes(ebb_options *changes, const char *text);

// ---- heap.c

// NULL after failing. The caller gives it an observer, and then adds it to the registry.
INTERNAL ebb_heap *heap_new(const front_end *front, const ebb_options *options);
INTERNAL void heap_free(ebb_heap *h);
INTERNAL heap_usage heap_usage_now(const ebb_heap *h);
// To the pacer, entries are part of the heap.
static inline size_t entry_bytes(const ebb_heap *h) {
  return PEEK(h->entries.count) * sizeof(entry);
}
static inline size_t heap_limit(const ebb_heap *h) {
  return space_limit(&h->space) + (h->space.has_ages ? entry_bytes(h) : 0);
}
// In a pause. Takes heap_max, pause and headroom from `changes`, where they are set.
INTERNAL ebb_status heap_configure(ebb_heap *h, const ebb_options *changes);
INTERNAL void release_free_memory(thread *t);  // Safepoint.

// ---- pause.c. All are safepoints.

// False if another pause came first, or the others did not stop within `patience`.
INTERNAL bool pause_try_begin(pause_record *p, thread *t, pause_cause cause, int64_t patience);
INTERNAL bool pause_try_begin_if_convenient(pause_record *p, thread *t, pause_cause cause);
INTERNAL bool pause_begin(pause_record *p, thread *t, pause_cause cause);  // False if it is jammed.
INTERNAL void pause_release(pause_record *p);
INTERNAL void count_delay(ebb_heap *h, delay_cause why, int64_t ns);  // Not a safepoint.
// The same, for one of which only `new_ns` has not been counted in pauses.
INTERNAL void count_hold_up(ebb_heap *h, delay_cause why, int64_t ns, size_t new_ns);

// For one that may have had others within it, whose time is in `pause_total_ns` already.
INTERNAL void count_delay_around_pauses(ebb_heap *h, delay_cause why, int64_t ns,
                                        uint64_t total_before);

INTERNAL void blame_type(ebb_heap *h, const char *name, int64_t now);
// Its name is empty if none was.
INTERNAL type_blame type_blamed_since(ebb_heap *h, int64_t start);

// When a pause should stop taking on work. If a late thread has cost the whole goal already,
// hurrying would only waste memory as well.
static inline int64_t pause_deadline(const pause_record *p) {
  int64_t goal = p->owner->heap->pause_goal;
  int64_t start = (p->stopped - p->start > goal ? p->stopped : p->start) + p->verifying_ns;
  int64_t deadline = goal == EBB_FOREVER ? goal : deadline_after(start, work_within_goal(goal));
  return p->ends_by ? time_min(deadline, p->ends_by) : deadline;
}

// ---- cycle.c

static inline bool cycle_is_marking(const ebb_heap *h, cycle_kind kind) {
  return kind == CYCLE_YOUNG ? h->space.young_phase == YOUNG_MARKING
                             : h->space.phase == PHASE_MARKING;
}

// Whether there is a full cycle that may go on.
static inline bool full_is_running(const ebb_heap *h) {
  return h->space.phase != PHASE_IDLE && h->space.phase != h->full.breakpoint;
}

// Whether there may be work for whoever comes by.
static inline bool cycle_has_steps(const ebb_heap *h, cycle_kind kind) {
  const space *s = &h->space;
  return !PEEK(h->progress[kind].is_ripe) &&
         (kind == CYCLE_YOUNG ? s->young_phase != YOUNG_IDLE
                              : full_is_running(h) && s->phase != PHASE_EVACUATING);
}

// False if it found nothing to do.
INTERNAL bool cycle_step(thread *t, cycle_kind kind, int64_t deadline);
// Sets and returns is_ripe, after a step that found nothing.
INTERNAL bool cycle_check_ripe(ebb_heap *h, cycle_kind kind);
// One step. Safepoint, unless it returns true.
INTERNAL bool cycle_work_until_ripe(thread *t, cycle_kind kind);

// In a pause. `taken` is what was allocated since the last snapshot.
INTERNAL void full_note_start(pause_record *p, pause_cause cause, size_t taken);
INTERNAL void full_enter_phase(ebb_heap *h, cycle_phase phase);
INTERNAL cycle_report full_note_swept(ebb_heap *h);  // For the pacer.

// ---- helpers.c

INTERNAL bool helper_start(ebb_heap *h, helper *x);    // Unless it is there. False on failure.
INTERNAL void helper_replace(ebb_heap *h, helper *x);  // Its own thread, which is ending early.
INTERNAL void helper_close(helper *x);  // The heap is closing, and the caller is not running.

// ---- workers.c

INTERNAL void workers_init(ebb_heap *h);
INTERNAL void workers_start(ebb_heap *h);
INTERNAL void workers_wake(ebb_heap *h);
INTERNAL void worker_sit_out_forks(thread *t);  // Safepoint.
INTERNAL void workers_stop(ebb_heap *h);  // The heap is closing, and the caller is not running.
// The heap is in use. They start once it has `start_at` bytes, and keep `warm_bytes` faulted in.
INTERNAL void workers_note_growth(thread *t, size_t start_at, size_t warm_bytes);

static inline bool is_first_worker(const thread *t) {
  return t->helper == &t->heap->workers.places[0];
}

// A finalizer that registers itself again must not keep them at work.
static inline void workers_note_activity(const thread *t) {
  worker_set *workers = &t->heap->workers;
  if (LIKELY(PEEK(workers->saw_activity)) || t->helper) return;
  SEQ_STORE(workers->saw_activity, true);  // seq_cst: pairs with dismiss_workers.
  if (PEEK(workers->were_started)) workers_start(t->heap);
}

#endif
