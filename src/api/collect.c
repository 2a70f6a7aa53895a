// Collections that the program asks for.
//
// Invariant: under conservative stacks, ebb's own frames keep nothing alive in one.
#include "runtime/runtime.h"

// Inlined, its unused record would show stale words to a full collection's conservative scan.
static NOINLINE bool compact_in_one_pause(thread *t, ebb_collection kind) {
  pause_record p;
  if (!pause_begin(&p, t, CAUSE_REQUEST)) return false;
  collect_and_compact(&p, kind == EBB_LAST_RESORT);
  pause_end(&p);
  return true;
}

static bool collect_as_asked(thread *t, ebb_collection kind) {
  if (kind == EBB_YOUNG) return cycle_run_young(t, CAUSE_REQUEST);
  if (kind == EBB_FULL)
    return cycle_run(t, CAUSE_REQUEST, EBB_FOREVER) &&
           (!PEEK(judgement_of(t->heap, CYCLE_FULL)->has_given_up) ||
            compact_in_one_pause(t, kind));
  if (!compact_in_one_pause(t, kind)) return false;
  release_free_memory(t);
  return true;
}

static NOINLINE void collect_on_clean_stack(thread *t, ebb_collection kind) {
  check_call(t, NULL, "ebb_collect");
  if ((unsigned)kind > EBB_LAST_RESORT)
    die("ebb_collect was given %d, which is not an ebb_collection", (int)kind);
  workers_note_activity(t);
  if (collect_as_asked(t, kind)) return;
  POKE(precise_of(t->heap)->is_time_for_full, true);  // The stop was jammed, so it comes later.
}

// As stack_wipe_below, but a call would leave this frame's own unused words as they were. Instead
// the frame is all zeros, and the next takes its place, given a compiler that makes tail calls.
void ebb_collect(ebb_thread *self, ebb_collection kind) {
  if (precise_of(thread_of(self)->heap)->is_conservative) {
    [[maybe_unused]] volatile word dead[THREAD_VIEW_WORDS];
    for (size_t i = 0; i < THREAD_VIEW_WORDS; i++) dead[i] = 0;
  }
  collect_on_clean_stack(thread_of(self), kind);
}
