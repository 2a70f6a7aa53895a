// Drives the two cycles: which work a step or a pause does, and the ways to see a whole cycle
// through.
#include "precise/collect.h"

// ---- Steps

static bool step_once(thread *t, cycle_kind kind, bool is_hurried) {
  const space *s = t->space;
  if (kind == CYCLE_YOUNG) return s->young_phase != YOUNG_IDLE && young_settle_some(t, is_hurried);
  if (s->phase == PHASE_PROCESSING) return full_process_some(t, is_hurried);
  return s->phase == PHASE_SWEEPING && full_sweep_some(t->heap);
}

bool precise_step(thread *t, cycle_kind kind, int64_t deadline) {
  if (cycle_is_marking(t->heap, kind)) return trace_step(t, kind, deadline);
  bool worked = false;
  while (step_once(t, kind, step_is_hurried(t, deadline))) {
    worked = true;
    if (thread_should_yield(t) || os_now() > deadline) break;
  }
  thread_hand_in(t);  // What delivering references has shaded for a young cycle.
  // What it has left to a worker must not make the phase look ripe.
  return worked || (mutator_of(t)->leaves_long_work && has_decided(t->space, kind) &&
                    PEEK(judgement_of(t->heap, kind)->weak_holders.chunks));
}

bool step_for_program(thread *t, cycle_kind kind, int64_t deadline) {
  mutator_of(t)->leaves_long_work = PEEK(t->heap->workers.count);
  bool worked = cycle_step(t, kind, deadline);
  mutator_of(t)->leaves_long_work = false;
  return worked;
}

// ---- Pauses

static void begin_collecting(pause_record *p) {
  verify_if_asked(p, "before a collection");
  changes_end(p->owner->heap);
  p->has_collected = true;
}

void pause_end(pause_record *p) {
  thread *owner = p->owner;
  ebb_heap *h = owner->heap;
  if (p->has_collected) {
    verify_if_asked(p, "after a collection");
    FOR_EACH_AWAKE(t, &h->world) barrier_configure(t);
    changes_reopen(owner);
  }
  if (!owner->helper && h->entries.count)
    POKE(precise_of(h)->finalizer.host_signals, os_blocked_signals());
  pause_release(p);
  finalizer_thread_summon(h);
}

// Work that nobody has asked for is better done beside the program.
static int64_t work_deadline(const pause_record *p, pause_intent intent) {
  int64_t deadline = pause_deadline(p);
  return intent == INTENT_PACE ? time_min(deadline, p->stopped + p->verifying_ns + WORK_IN_PAUSE_NS)
                               : deadline;
}

static void advance_soft_clock(ebb_heap *h) {
  soft_clock_advance(lifetime_of(h), size_less(space_limit(&h->space), space_occupied(&h->space)));
}

static bool is_unasked(const pause_record *p, pause_intent intent) {
  return p->cause == CAUSE_IDLE || (intent == INTENT_PACE && p->cause != CAUSE_REQUEST);
}

void collect_in_pause(pause_record *p, pause_intent intent) {
  ebb_heap *h = p->owner->heap;
  const space *s = &h->space;
  // It may have been suspended while the threads were stopping.
  if (is_unasked(p, intent) && collection_is_suspended(h)) return;
  if (intent >= INTENT_FULL) h->full.breakpoint = PHASE_NONE;
  begin_collecting(p);
  int64_t deadline = work_deadline(p, intent);
  if (!young_advance(p, deadline) || intent == INTENT_FINISH_YOUNG) return;
  bool may_advance = intent == INTENT_PACE    ? full_wants_pause(h)
                     : intent == INTENT_YOUNG ? s->phase == PHASE_SWEEPING
                                              : s->phase != PHASE_IDLE;
  if (may_advance) full_advance(p, deadline);
  if (s->young_phase != YOUNG_IDLE || s->phase == PHASE_SWEEPING) return;
  pause_cause cause = p->cause;
  if (intent == INTENT_YOUNG || (intent == INTENT_PACE && cycle_due(h, &cause) == CYCLE_YOUNG)) {
    young_start(p, cause);
    if (intent == INTENT_PACE && !pacer_expects_short_young_cycle(&h->pacer)) return;
    if (!young_advance(p, deadline)) return;
  }
  if (s->phase != PHASE_IDLE) return;
  // Evacuation leaves a pause no time to choose the next cycle's sparse pages.
  bool may_start = intent == INTENT_PACE && p->phase_before != PHASE_EVACUATING;
  bool starts = intent == INTENT_FULL || (may_start && cycle_due(h, &cause) == CYCLE_FULL);
  if (!starts || p->phase_before != PHASE_IDLE || p->young.number) advance_soft_clock(h);
  if (!starts) return;
  full_start(p, intent == INTENT_FULL ? p->cause : cause, evacuation_choose);
  young_advance(p, deadline);
}

// Nobody waits for an idle collection, so it gives way to whatever the program does meanwhile.
static bool may_go_on_unasked(thread *worker) {
  worker_sit_out_forks(worker);
  return !collection_is_suspended(worker->heap);
}

bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience) {
  ebb_heap *h = t->heap;
  const space *s = t->space;
  if (cause == CAUSE_IDLE && !may_go_on_unasked(t)) return false;
  bool needs_full = intent == INTENT_YOUNG ? s->phase == PHASE_SWEEPING : s->phase != PHASE_IDLE;
  cycle_kind kind = s->young_phase != YOUNG_IDLE ? CYCLE_YOUNG
                    : needs_full                 ? CYCLE_FULL
                                                 : CYCLE_NONE;
  if (kind != CYCLE_NONE && !cycle_work_until_ripe(t, kind)) return true;
  pause_record p;
  uint64_t pauses = h->pause_number;
  int64_t too_late = deadline_after(os_now(), patience);
  // To find the claim taken for a moment is no reason to give up.
  if (!pause_try_begin(&p, t, cause, patience))
    return !stop_was_jammed() && (os_now() < too_late || pauses != h->pause_number);
  collect_in_pause(&p, intent);
  pause_end(&p);
  return true;
}

bool cycle_finish(thread *t, pause_cause cause) {
  while (t->space->phase != PHASE_IDLE)
    if (!cycle_drive(t, cause, INTENT_ADVANCE, EBB_FOREVER)) return false;
  return true;
}

bool cycle_run(thread *t, pause_cause cause, int64_t patience) {
  ebb_heap *h = t->heap;
  for (uint64_t wanted = h->full.started + 1; h->full.finished < wanted;) {
    stack_wipe_below(t);
    if (!cycle_drive(t, cause, h->full.started < wanted ? INTENT_FULL : INTENT_ADVANCE, patience))
      return false;
  }
  return true;
}

bool cycle_run_young(thread *t, pause_cause cause) {
  const young_cycle *young = &precise_of(t->heap)->young;
  for (uint64_t wanted = young->started + 1; young->finished < wanted;)
    if (!cycle_drive(t, cause, young->started < wanted ? INTENT_YOUNG : INTENT_FINISH_YOUNG,
                     EBB_FOREVER))
      return false;
  return true;
}

// ---- All in one pause

static void finish_young(pause_record *p) {
  while (!young_advance(p, EBB_FOREVER)) {
  }
}

static void finish_full(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  finish_young(p);
  while (h->space.phase != PHASE_IDLE && h->space.phase != PHASE_EVACUATING) {
    h->progress[CYCLE_FULL].is_ripe = true;
    full_advance(p, EBB_FOREVER);
    finish_young(p);
  }
  if (h->space.phase == PHASE_EVACUATING) full_finish(p);  // Compaction will do better.
}

void collect_young_in_pause(pause_record *p) {
  begin_collecting(p);
  finish_young(p);
  while (p->owner->space->phase == PHASE_SWEEPING) full_advance(p, EBB_FOREVER);
  young_start(p, p->cause);
  finish_young(p);
}

void finish_cycles_in_pause(pause_record *p) {
  begin_collecting(p);
  finish_full(p);
}

void collect_and_compact(pause_record *p, bool clears_soft) {
  ebb_heap *h = p->owner->heap;
  h->full.breakpoint = PHASE_NONE;
  finish_cycles_in_pause(p);
  lifetime_of(h)->clears_soft = clears_soft;
  lifetime_of(h)->is_in_one_pause = true;
  full_start(p, p->cause, NULL);
  finish_full(p);
  lifetime_of(h)->clears_soft = lifetime_of(h)->is_in_one_pause = false;
  compact(p);
  advance_soft_clock(h);
  COUNT(h->stats.last_resorts, clears_soft);
}
