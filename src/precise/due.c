// Whether a cycle is due, and why: the heap's figures, put to policy/.
#include "precise/collect.h"

static bool external_is_due(const ebb_heap *h) {
  const external_memory *external = &precise_of(h)->external;
  return external_calls_for_full(external->budget, PEEK(external->bytes), PEEK(external->added));
}

// Only a full cycle frees it, so there is nothing to hurry unless one is coming.
double external_overshoot_of(const ebb_heap *h) {
  const external_memory *external = &precise_of(h)->external;
  if (h->space.phase == PHASE_IDLE && !external_is_due(h)) return 0;
  return external_overshoot(external->budget, PEEK(external->bytes));
}

static bool duties_are_due(const ebb_heap *h, cycle_kind kind) {
  const lifetime *l = lifetime_of(h);
  size_t fresh = PEEK(l->fresh_duties);
  size_t duties = kind == CYCLE_YOUNG ? fresh : size_less(PEEK(l->duties), fresh);
  return duties >= DUTIES_PER_CYCLE &&
         duties_call_for(kind, precise_of(h)->past[kind], duties, os_now());
}

static cycle_kind for_cause(pause_cause *out, pause_cause cause, cycle_kind kind) {
  *out = cause;
  return kind;
}

cycle_kind cycle_due(const ebb_heap *h, pause_cause *cause) {
  const space *s = &h->space;
  if (s->young_phase != YOUNG_IDLE || s->phase == PHASE_SWEEPING) return CYCLE_NONE;
  bool is_idle = s->phase == PHASE_IDLE;
  cycle_kind kind =
      pacer_cycle_due(&h->pacer, heap_usage_now(h), is_idle ? CYCLE_NONE : CYCLE_FULL);
  if (kind != CYCLE_NONE) return for_cause(cause, CAUSE_ALLOCATION, kind);
  if (duties_are_due(h, CYCLE_YOUNG)) return for_cause(cause, CAUSE_DUTIES, CYCLE_YOUNG);
  if (!is_idle) return CYCLE_NONE;
  if (external_is_due(h)) return for_cause(cause, CAUSE_EXTERNAL, CYCLE_FULL);
  if (duties_are_due(h, CYCLE_FULL)) return for_cause(cause, CAUSE_DUTIES, CYCLE_FULL);
  return for_cause(cause, CAUSE_TIME,
                   PEEK(precise_of(h)->is_time_for_full) ? CYCLE_FULL : CYCLE_NONE);
}

// A young cycle is the cheaper the sooner it follows what has died, so any allocation is enough.
cycle_kind cycle_worth_starting(const ebb_heap *h) {
  pause_cause cause = CAUSE_REQUEST;
  cycle_kind kind = cycle_due(h, &cause);
  if (kind != CYCLE_NONE || h->space.phase != PHASE_IDLE) return kind;
  if (pacer_full_is_next(&h->pacer) || full_is_due_by_time(h)) return CYCLE_FULL;
  return PEEK(h->world.taken_bytes) ? CYCLE_YOUNG : CYCLE_NONE;
}

bool full_is_due_by_time(const ebb_heap *h) {
  return h->space.phase == PHASE_IDLE &&
         time_calls_for_full(precise_of(h)->past[CYCLE_FULL], PEEK(h->world.allocated_bytes),
                             os_now());
}
