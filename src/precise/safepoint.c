// A safepoint's slow path: it stops for a pause, and does what `stress` and pacing ask.
#include "precise/collect.h"

static void stress(thread *t) {
  if (collection_is_suspended(t->heap) || ++mutator_of(t)->safepoints < t->heap->options.stress)
    return;
  mutator_of(t)->safepoints = 0;
  pause_record p;
  if (!pause_begin(&p, t, CAUSE_STRESS)) return;
  collect_young_in_pause(&p);
  if (t->heap->full.breakpoint == PHASE_NONE) collect_and_compact(&p, false);
  pause_end(&p);
}

void safepoint(thread *t) {
  if (UNLIKELY(t->checks_calls)) check_caller(t, "a safepoint");
  thread_poll(t);
  if (UNLIKELY(t->world->always_polls)) stress(t);
  if (UNLIKELY(t->owes_pacing)) pace(t, 0);
}

// A program that only computes is found at work when it is next asked to stop.
void ebb_safepoint_slow(ebb_thread *t) {
  workers_note_activity(thread_of(t));
  safepoint(thread_of(t));
  thread_arm(thread_of(t));
}
