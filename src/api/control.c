// How a program steers its heap: when it collects, and within what limits.
//
// Invariant: none of this is needed for safety. A heap that is suspended or starved of steps still
// collects at heap_max, before any allocation fails.
#include "runtime/runtime.h"

// A fork's child keeps only the suspensions of the threads that it has.
void ebb_suspend_collection(ebb_heap *h) {
  thread *own = carrier_find(carrier_current(), h);
  if (own) mutator_of(own)->suspensions++;
  SEQ_ADD(precise_of(h)->suspensions, 1);
}

ebb_status ebb_resume_collection(ebb_heap *h) {
  uint32_t *suspensions = &precise_of(h)->suspensions, count = SEQ_LOAD(*suspensions);
  while (count && !SEQ_CAS(*suspensions, count, count - 1)) {
  }
  if (!count) return fail(EBB_ESTATE, "ebb_resume_collection: collection is not suspended");
  thread *own = carrier_find(carrier_current(), h);
  if (own && mutator_of(own)->suspensions) mutator_of(own)->suspensions--;
  if (count > 1) return EBB_OK;
  workers_wake(h);  // A cycle may be waiting for its next pause.
  // It may never allocate except while collection is suspended.
  if (own && !own->blocking && thread_is_running(own)) pace_at_next_safepoint(own);
  return EBB_OK;
}

// What the next pause is for, or INTENT_PACE if there is nothing worth one.
static pause_intent next_intent(const ebb_heap *h) {
  if (h->space.young_phase != YOUNG_IDLE) return INTENT_FINISH_YOUNG;
  cycle_kind kind = cycle_worth_starting(h);
  if (kind == CYCLE_YOUNG) return INTENT_YOUNG;
  if (h->full.breakpoint != PHASE_NONE && h->space.phase != PHASE_IDLE)
    return INTENT_FULL;  // Lets it go on.
  return kind == CYCLE_FULL             ? INTENT_FULL
         : h->space.phase != PHASE_IDLE ? INTENT_ADVANCE
                                        : INTENT_PACE;
}

// False once the phase needs a pause, or if the next cycle has yet to begin.
static bool work_on_phase(thread *t, pause_intent intent, int64_t end) {
  ebb_heap *h = t->heap;
  cycle_kind kind = intent == INTENT_FINISH_YOUNG ? CYCLE_YOUNG : CYCLE_FULL;
  if (intent == INTENT_YOUNG || !cycle_has_steps(h, kind)) return false;
  if (step_for_program(t, kind, end)) return true;
  if (cycle_check_ripe(h, kind)) return false;
  os_yield();  // Whoever has the rest may be waiting for this core.
  return true;
}

int ebb_step(ebb_thread *self, int64_t ns) {
  thread *t = thread_of(self);
  int64_t end = deadline_after(os_now(), ns);
  const young_cycle *young = &precise_of(t->heap)->young;
  safepoint(t);
  workers_note_activity(t);
  // Other threads' allocation must not keep it here for ever.
  for (uint64_t started = young->started;; thread_poll(t)) {
    pause_intent intent = next_intent(t->heap);
    if (intent == INTENT_PACE ||
        (intent == INTENT_YOUNG && young->started != started && t->space->phase == PHASE_IDLE))
      return 0;
    int64_t left = end - os_now();
    pause_record p;
    if (left <= 0) return 1;
    if (work_on_phase(t, intent, end) || !pause_try_begin(&p, t, CAUSE_REQUEST, left)) continue;
    p.ends_by = end;
    collect_in_pause(&p, intent);
    pause_end(&p);
  }
}

int ebb_is_heap_pointer(const ebb_heap *h, const void *address) {
  return space_contains(&h->space, (word)address) && flags_at(&h->space, (word)address);
}

size_t ebb_bytes_in_use(const ebb_heap *h) {
  return space_occupied(&h->space) + entry_bytes(h) + space_counted_external(&h->space);
}

ebb_status ebb_heap_configure(ebb_heap *h, const char *text) {
  ebb_options changes = {0};
  if (!h || !text)
    return fail(EBB_EINVAL, "ebb_heap_configure: the %s is NULL", h ? "text" : "heap");
  if (options_parse_changes(&changes, text) != EBB_OK) return EBB_EINVAL;
  ebb_thread *self = ebb_attach(h);
  if (!self) return ebb_error();
  pause_record p;
  ebb_status status = EBB_ETIMEOUT;
  if (pause_begin(&p, thread_of(self), CAUSE_INSPECTION)) {
    status = heap_configure(h, &changes);
    pause_end(&p);
  }
  ebb_detach(self);
  return status;
}
