// The precise heap's two cycles. young.c and full.c have their phases, and drive.c says what each
// pause does.
#ifndef EBB_PRECISE_COLLECT_H
#define EBB_PRECISE_COLLECT_H

#include "precise/lifetime.h"

static inline bool full_wants_pause(const ebb_heap *h) {
  return full_is_running(h) && !cycle_has_steps(h, CYCLE_FULL);
}

// The program has asked that no cycle begin or go on by itself.
static inline bool collection_is_suspended(const ebb_heap *h) {
  return SEQ_LOAD(precise_of(h)->suspensions);
}

// Whether a step must leave long objects alone.
static inline bool step_is_hurried(const thread *t, int64_t deadline) {
  return mutator_of(t)->leaves_long_work || (deadline != EBB_FOREVER && heap_is_paused(t->heap));
}

static inline void verify_if_asked(pause_record *p, const char *when) {
  precise_heap *precise = precise_of(p->owner->heap);
  if (!precise->verify) return;
  int64_t start = os_now();
  precise->verify(&precise->heap, when);
  p->verifying_ns += os_now() - start;
}

// For work that needs a pause and can wait for the next.
static inline int64_t packing_deadline(const pause_record *p) {
  return time_min(pause_deadline(p), p->start + p->verifying_ns + EVACUATION_PAUSE_MOST_NS);
}

// ---- young.c and full.c. Those that are given a pause need it; the rest are steps, and are false
// when there is nothing left to take.

INTERNAL void snapshot_take(pause_record *p, cycle_kind kind, pause_cause cause);
INTERNAL void young_start(pause_record *p, pause_cause cause);
INTERNAL void young_try_deciding(pause_record *p, int64_t deadline);
INTERNAL bool young_advance(pause_record *p, int64_t deadline);  // True if none is under way now.
INTERNAL bool young_settle_some(thread *t, bool is_hurried);

typedef void (*sparse_choice)(pause_record *p);
INTERNAL void full_start(pause_record *p, pause_cause cause, sparse_choice choose);  // Or NULL.
INTERNAL void full_advance(pause_record *p, int64_t deadline);
INTERNAL void full_finish(pause_record *p);  // Once it has swept, whatever is left to evacuate.
INTERNAL bool full_process_some(thread *t, bool is_hurried);
INTERNAL bool full_sweep_some(ebb_heap *h);

// ---- trace.c

INTERNAL void mark_roots(thread *t, cycle_kind kind);                    // In a pause.
INTERNAL bool trace_step(thread *t, cycle_kind kind, int64_t deadline);  // As mark_step.
INTERNAL bool mark_has_work(ebb_heap *h, cycle_kind kind);               // In a pause.
INTERNAL void mark_one(thread *t, word object);  // Likewise. It is marked already.
INTERNAL void mark_children(thread *t, cycle_kind kind, word object);  // The caller may trace it.

// ---- cards.c

INTERNAL void cards_begin(ebb_heap *h);  // After a snapshot.
INTERNAL bool cards_are_left(const ebb_heap *h);
INTERNAL bool cards_clean_some(ebb_heap *h);

// ---- change.c. The first three need a pause.

INTERNAL void changes_end(ebb_heap *h);
INTERNAL void changes_take_snapshot(ebb_heap *h, cycle_kind kind);
INTERNAL void changes_reopen(thread *t);
INTERNAL void object_will_change(thread *t, word object);
// The same, with no flag for a pause to clear. The object's trace function must do nothing while
// `changed_at` is the number of the last pause.
INTERNAL void change_until_next_pause(thread *t, word object, uint64_t *changed_at);

INTERNAL void clone_adopt_slots(thread *t, word clone, word original);  // It has a trace function.

// ---- pieces.c. None is a safepoint.

INTERNAL void pieces_will_change(thread *t, word split_object);
INTERNAL void object_split_if_long(thread *t, word new_object);  // It has `trace_elements`.

// ---- loans.c. These three need a pause.

INTERNAL void loans_begin(ebb_heap *h);          // At a full snapshot,
INTERNAL void loans_take_snapshot(ebb_heap *h);  // and after a young one, before its roots.
// The full cycle has nothing else to mark. True if it may decide in this pause.
INTERNAL bool loans_settle(pause_record *p, int64_t deadline);

static inline bool loans_await_recall(const ebb_heap *h) {
  return precise_of(h)->loans.lends && precise_of(h)->loans.recalls;
}

// ---- probation.c

INTERNAL void probation_take_snapshot(ebb_heap *h, probation_step step);  // Before the space does.

// ---- evacuate.c and compact.c. In a pause.

INTERNAL void evacuation_choose(pause_record *p);
INTERNAL int64_t evacuation_young_deadline(const pause_record *p);
INTERNAL bool evacuate_some(pause_record *p);  // True when none is left.
INTERNAL void evacuation_finish(ebb_heap *h);
INTERNAL void compact(pause_record *p);

// ---- drive.c

INTERNAL bool precise_step(thread *t, cycle_kind kind, int64_t deadline);  // See front_end.
// As cycle_step, but it leaves long objects to the workers if there are any.
INTERNAL bool step_for_program(thread *t, cycle_kind kind, int64_t deadline);
INTERNAL void pause_end(pause_record *p);  // Safepoint. Every pause of this heap ends with it.

// Every pause first advances a young cycle that is under way. The last two clear a breakpoint.
typedef enum {
  INTENT_PACE,          // Whatever the pacer says.
  INTENT_YOUNG,         // Starts a young cycle.
  INTENT_FINISH_YOUNG,  // Does no more.
  INTENT_FULL,          // Advances the full cycle, and starts one if there is none.
  INTENT_ADVANCE,       // Starts none.
} pause_intent;
INTERNAL void collect_in_pause(pause_record *p, pause_intent intent);
// Safepoint. One step or pause towards the next phase. False if the others would not stop.
INTERNAL bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience);
// Safepoints, and false likewise. The first ends a full cycle, and the others run a whole new one.
INTERNAL bool cycle_finish(thread *t, pause_cause cause);
INTERNAL bool cycle_run(thread *t, pause_cause cause, int64_t patience);
INTERNAL bool cycle_run_young(thread *t, pause_cause cause);
// The same within the pause, and the second compacts.
INTERNAL void collect_young_in_pause(pause_record *p);
INTERNAL void collect_and_compact(pause_record *p, bool clears_soft);
INTERNAL void finish_cycles_in_pause(pause_record *p);  // Starts none. No breakpoint is set.

// ---- due.c

INTERNAL cycle_kind cycle_due(const ebb_heap *h, pause_cause *cause);
INTERNAL cycle_kind cycle_worth_starting(const ebb_heap *h);  // In time that the program can spare.
INTERNAL bool full_is_due_by_time(const ebb_heap *h);
INTERNAL double external_overshoot_of(const ebb_heap *h);

// ---- pace.c

// Safepoint. Collects or helps, as the allocation of `bytes` more calls for.
INTERNAL void pace(thread *t, size_t bytes);

// ---- safepoint.c

INTERNAL void safepoint(thread *t);  // A poll, with `stress` and any pacing that is owed.

// ---- upkeep.c: see front_end

INTERNAL int64_t upkeep_turn(thread *t);
INTERNAL bool upkeep_period_ends(thread *t, period_report period);

// ---- backlog.c: waiting for the finalizer thread. Those that take a thread are safepoints.

static inline void finalizer_thread_summon(ebb_heap *h) {
  if (UNLIKELY(SEQ_LOAD(lifetime_of(h)->due.count)))
    helper_start(h, &precise_of(h)->finalizer.helper);
}

// Until it has run `most`, or all that is due. False if there is no such thread to wait for.
INTERNAL bool finalizer_thread_finish(thread *t, size_t most, size_t *count);
INTERNAL void backlog_await(thread *t);  // For a thread that has made duties.
// In a pause. What is due is a root, so its size has to be guessed from what cycles have kept.
INTERNAL void backlog_note_kept(ebb_heap *h, size_t bytes);
INTERNAL void backlog_take_snapshot(ebb_heap *h, cycle_kind kind);
// While it gets anywhere. True if its count has passed `run_before`.
INTERNAL bool finalizers_await_progress(thread *t, uint64_t run_before);

// ---- room.c. All are safepoints.

// Collects, harder and harder, until `take` gives something. `has_room` is asked in a pause.
typedef struct {
  word (*take)(thread *t, const void *request, bool is_last_chance);
  bool (*has_room)(space *s, const void *request);
  const void *request;
} room_wanted;
INTERNAL word make_room_for(thread *t, room_wanted wanted);
// By a thread at its last resort, which may be waiting for the finalizer thread.
static inline bool room_is_spoken_for(const thread *t) {
  return PEEK(precise_of(t->heap)->resorter) && !t->helper;
}
INTERNAL bool make_room_for_external(thread *t, size_t bytes);  // If heap_max counts them.
INTERNAL void prepare_for_duty(thread *t);  // So that there is room for its entry.

// ---- descriptors.c

INTERNAL void make_room_for_descriptors(thread *t);  // Safepoint. If they are running out.

// ---- allocate.c

// Safepoint. Any type, the library's own included. 0 after failing.
INTERNAL word allocate(thread *t, const ebb_type *type, size_t length);

// No safepoint, and so 0 if there is no room without a collection. The type has no duty.
INTERNAL word allocate_now(thread *t, const ebb_type *type, size_t length, bool is_unmoving);

// As allocate, with the inline bump, for a plain struct that the inline path would refuse.
ALWAYS_INLINE word allocate_builtin(thread *t, const ebb_type *type) {
  size_t bytes = WORD_BYTES + type->size;
  buffer *b = &t->fast.buffers[CELLS_TRACED][bytes / WORD_BYTES];
  word start = b->cursor;
  if (UNLIKELY(start + bytes > (b->limit & PEEK(t->fast.may_run)))) return allocate(t, type, 0);
  b->cursor = start + bytes;
  *(word *)start = (word)type | (type_has_hidden_slots(type) ? HEADER_SPECIAL : 0);
  return (word)memset((word *)start + 1, 0, type->size);
}

// ---- edges.c

INTERNAL const struct graph_source *precise_graph(void);

#endif
