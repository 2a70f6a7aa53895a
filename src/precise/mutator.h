// What the program's threads do for the collector: take cells, keep the barrier, and show their
// roots.
#ifndef EBB_PRECISE_MUTATOR_H
#define EBB_PRECISE_MUTATOR_H

#include "precise/shade.h"

// ---- buffers.c. None is a safepoint.

// A cell from the page that the thread has, or 0.
INTERNAL word buffer_take(thread *t, unsigned kind, unsigned size_class);
// After that fails.
INTERNAL bool buffer_refill(thread *t, unsigned kind, unsigned size_class, bool may_take_blocks);
INTERNAL void buffers_note_lone_cell(thread *t, size_t object_bytes, size_t page_bytes);
// For what is taken where there is no safepoint. The thread pays at its next one.
INTERNAL void buffers_owe(thread *t, size_t bytes);
static inline void pace_at_next_safepoint(thread *t) {
  t->owes_pacing = true;
  POKE(t->fast.may_run, 0);
}
INTERNAL void buffers_follow_profiler(thread *t);  // Takes up its rate, if that has changed.
INTERNAL void buffers_report(thread *t);  // Adds what it has allocated to the world's count.
INTERNAL size_t buffers_unreported(thread *t);
// The thread is the caller, or is stopped. After the first, every `allocated` cell has an object.
INTERNAL void buffers_close_holes(thread *t);
INTERNAL void buffers_retire(thread *t);  // Gives up its pages too.

// ---- How things stand in one kind of cycle, from its snapshot until its sweep begins

static inline bool has_kept_in(const space *s, cycle_kind kind) {
  return kind == CYCLE_YOUNG ? s->has_young_kept : s->has_kept;
}
static inline bool is_live_in(const space *s, cycle_kind kind, word object) {
  return kind == CYCLE_YOUNG ? !cell_is_unreached(s, object) : cell_is_live(s, object);
}
static inline bool is_dead_in(const space *s, cycle_kind kind, word object) {
  return kind == CYCLE_YOUNG ? cell_is_lost_young(s, object) : cell_is_dead(s, object);
}
// Its marks are final, and weak slots may still point at the dead.
static inline bool has_decided(const space *s, cycle_kind kind) {
  return kind == CYCLE_YOUNG ? s->young_phase == YOUNG_SWEEPING : s->phase == PHASE_PROCESSING;
}
static inline bool some_cycle_has_decided(const space *s) {
  return has_decided(s, CYCLE_YOUNG) || has_decided(s, CYCLE_FULL);
}

static inline bool cycle_may_trace(const thread *t) {
  return barrier_of(t)->logs_stores || some_cycle_has_decided(t->space);
}

// ---- barrier.c

INTERNAL void barrier_configure(thread *t);  // After a snapshot, or the end of marking.
INTERNAL void barrier_update(thread *t, word *slot, word value);  // ebb_store, for a heap slot.
INTERNAL void long_copy_begin(thread *t, size_t words);  // Neither does anything for a short one.
INTERNAL void long_copy_end(thread *t, size_t words);
INTERNAL void remember_change(thread *t, word object, bool is_changing);  // Gets that flag.
INTERNAL void barrier_hand_in(thread *t);

// ---- checks.c

INTERNAL void check_caller(const thread *t, const char *call);
// Under `verify` or `stress`, dies if `t` may not be used here, or `bits` is a stale reference.
INTERNAL void check_call_slow(thread *t, word bits, const char *call);
INTERNAL void check_not_foreign(const thread *t, word bits, const char *call);
static inline void check_call(thread *t, const void *object, const char *call) {
  if (LIKELY(!t->checks_calls)) return;
  check_call_slow(t, (word)object, call);
  check_not_foreign(t, (word)object, call);
}
INTERNAL bool address_is_stale(const space *s, word address);
INTERNAL void check_store(thread *t, word *slot, word value);
INTERNAL void refuse_target(thread *t, const void *target, const char *call);

// The object that a call is about, or 0 after failing with EBB_EINVAL or EBB_EIDENTITY.
static inline word target_of(thread *t, const void *target, bool needs_identity, const char *call) {
  if (UNLIKELY(t->checks_calls)) check_call_slow(t, (word)target, call);
  word object = object_in(t->space, (word)target);
  if (LIKELY(object && flags_at(t->space, object) &&
             !(needs_identity && (object_type(object)->flags & EBB_TYPE_VALUE_))))
    return object;
  refuse_target(t, target, call);
  return 0;
}

// ---- roots.c

// These two visit one frame, and return how many words it has.
INTERNAL size_t frame_visit(ebb_visitor *v, void **frame);
INTERNAL size_t shadow_frame_visit(ebb_visitor *v, void **frame);
INTERNAL void frames_visit(ebb_visitor *v, void **frame);
INTERNAL void thread_visit_frames(thread *t, ebb_visitor *v);
INTERNAL void thread_visit_owned(thread *t, ebb_visitor *v);  // Its coroutine and monitors.
INTERNAL void thread_visit_roots(thread *t, ebb_visitor *v);  // Both.
INTERNAL void heap_visit_callbacks(ebb_heap *h, ebb_visitor *v);
INTERNAL void heap_visit_registered(ebb_heap *h, ebb_visitor *v);
INTERNAL void heap_visit_roots(ebb_heap *h, ebb_visitor *v);  // All, in a pause.

// ---- registered.c

INTERNAL void roots_destroy(root_set *roots);

// ---- stacks.c

struct ebb_coroutine {
  void **roots;
  word stack_high;
  void (*release)(void *data);
  void *data;
  stack_view view;
  word top[];
};

// The verifier uses a stack's view to find frames that have been left behind.
static inline bool heap_views_stacks(const ebb_heap *h) {
  return precise_of(h)->is_conservative || precise_of(h)->checks_calls;
}

// The calling OS thread's. False if the thread needs those bounds and cannot have them.
INTERNAL bool thread_find_stack(const thread *t, word *low, word *high);
INTERNAL void thread_view_stack(thread *t);  // Before it stops running.
// ebb's frames have words that they never write, where a conservative scan would find stale ones.
INTERNAL void stack_wipe_below(const thread *t);
INTERNAL void view_capture(stack_view *view, word *top, size_t capacity, word high);
INTERNAL void heap_visit_ambiguous(ebb_heap *h, ebb_visitor *v);
INTERNAL stack_cursor stack_cursor_for(const thread *t);  // Its frames, and its conservative words.
// Returns how many words it read, which is fewer than `most` only at the end.
INTERNAL size_t stack_visit_some(stack_cursor *cursor, ebb_visitor *v, size_t most);
INTERNAL const ebb_type *coroutine_type(void);
INTERNAL void coroutine_visit_ambiguous(ebb_visitor *v, ebb_coroutine *coroutine);

// ---- sleepers.c

INTERNAL void sleepers_take_snapshot(ebb_heap *h);
static inline bool thread_is_sleeper(const thread *t) {
  return LOAD_ACQUIRE(stacks_of(t)->is_sleeper);
}
INTERNAL bool sleepers_scan_some(thread *t, size_t most_words);  // False if none was left.
// The thread has begun to run, or the caller has the claim and is about to change its stack.
INTERNAL void sleeper_settle(thread *t);
static inline bool sleepers_are_left(const ebb_heap *h) {
  return LOAD_ACQUIRE(precise_of(h)->sleepers.next);
}

// ---- unwinding.c

INTERNAL void watch_for_unwinding(carrier *c);  // Before it parks for a blocking region.
INTERNAL void unwatch_for_unwinding(carrier *c);
INTERNAL void move_notice_off_frames(carrier *c);  // Before it runs with a thread still blocked,
INTERNAL void move_notice_to_frames(carrier *c);   // and once it is parked again.
INTERNAL void thread_forget_frames(thread *t);
INTERNAL void thread_release_last_pins(thread *t);

#endif
