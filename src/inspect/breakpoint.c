// Held collections. A full cycle stands at its breakpoint until that is moved, or until some thread
// needs the cycle to end. Nothing else in the collector knows that a test is holding it.
#include "inspect/inspect.h"

#include "ebb_debug.h"

static ebb_phase held_phase(const ebb_heap *h) {
  switch (h->full.breakpoint) {
    case PHASE_MARKING: return precise_of(h)->is_drained ? EBB_MARK_DRAINED : EBB_MARK_STARTED;
    case PHASE_PROCESSING: return EBB_MARK_ENDED;
    case PHASE_EVACUATING: return EBB_EVACUATING;
    default: return EBB_IDLE;
  }
}

static void choose_every_page(pause_record *p) {
  space *s = p->owner->space;
  young_advance(p, EBB_FOREVER);
  if (!s->may_move) return;
  FOR_EACH_PAGE(each, s) {
    if (page_may_move(s, each)) sparse_add(s, each);
  }
  space_forget_lists(s);
}

static void start_held(thread *t) {
  ebb_heap *h = t->heap;
  for (bool started = false; !started;) {
    require_stop(cycle_finish(t, CAUSE_REQUEST));
    pause_record p;
    require_stop(pause_begin(&p, t, CAUSE_REQUEST));
    started = t->space->phase == PHASE_IDLE;
    if (started) {
      finish_cycles_in_pause(&p);
      full_start(&p, CAUSE_REQUEST, choose_every_page);
      h->full.breakpoint = PHASE_MARKING;
      h->pacer.runs_young_beside = true;  // It may stand for long.
      precise_of(h)->is_drained = false;
    }
    pause_end(&p);
  }
}

void drain_in_pause(thread *t) {
  while (t->space->phase == PHASE_MARKING && cycle_step(t, CYCLE_FULL, EBB_FOREVER)) {
  }
}

// Another thread may have cleared it meanwhile.
static void move_breakpoint(thread *t, ebb_phase phase) {
  ebb_heap *h = t->heap;
  pause_record p;
  require_stop(pause_begin(&p, t, CAUSE_INSPECTION));
  precise_of(h)->is_drained = phase == EBB_MARK_DRAINED;
  if (phase == EBB_MARK_DRAINED)
    drain_in_pause(t);
  else if (h->full.breakpoint != PHASE_NONE)
    h->full.breakpoint = phase == EBB_MARK_ENDED ? PHASE_PROCESSING : PHASE_EVACUATING;
  pause_end(&p);
}

void ebb_run_to(ebb_thread *self, ebb_phase phase) {
  thread *t = thread_of(self);
  ebb_heap *h = t->heap;
  if (phase == EBB_IDLE) {
    require_stop(cycle_finish(t, CAUSE_REQUEST));
    return;
  }
  if (held_phase(h) == EBB_IDLE || held_phase(h) > phase) start_held(t);
  if (phase != EBB_MARK_STARTED) move_breakpoint(t, phase);
  while (h->full.breakpoint != PHASE_NONE && full_is_running(h))
    require_stop(cycle_drive(t, CAUSE_REQUEST, INTENT_PACE, EBB_FOREVER));
}
