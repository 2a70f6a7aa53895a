// Drives the two cycles. young.c and full.c say what their pauses do; between those, running
// threads take short steps, the collector's and the program's alike.
//
// Invariant: a pause never finds a step half done, so it can tell from the lists alone that a phase
// is over. A phase is ripe when a step has found nothing to do, which is only a hint to pause.
#include "collect/heap.h"

#define DRIVER_STEP_NS MILLISECOND

// ---- Steps

static bool step_once(thread *t, cycle_kind kind) {
  const space *s = t->space;
  if (kind == CYCLE_YOUNG) return s->young_phase != YOUNG_IDLE && young_settle_some(t->heap);
  if (s->phase == PHASE_PROCESSING) return full_process_some(t);
  return s->phase == PHASE_SWEEPING && full_sweep_some(t->heap);
}

bool cycle_step(thread *t, cycle_kind kind, int64_t deadline) {
  ebb_heap *h = t->heap;
  bool worked = false, is_processing = kind == CYCLE_FULL && t->space->phase == PHASE_PROCESSING;
  if (is_processing && SEQ_SWAP(h->is_processing, true)) return false;
  WITHOUT_CANCELLATION;  // Trace functions and destructors will run.
  BUSY(t);
  SEQ_ADD(h->progress[kind].steppers, 1);
  if (cycle_is_marking(h, kind)) {
    worked = mark_step(t, kind, deadline);
  } else {
    while (step_once(t, kind)) {
      worked = true;
      if (thread_should_yield(t) || os_now() > deadline) break;
    }
    thread_hand_in(t);  // What delivering references has shaded for a young cycle.
  }
  SEQ_ADD(h->progress[kind].steppers, UINT32_MAX);
  if (is_processing) SEQ_STORE(h->is_processing, false);
  return worked;
}

bool cycle_check_ripe(ebb_heap *h, cycle_kind kind) {
  bool is_ripe = !(kind == CYCLE_FULL && SEQ_LOAD(h->is_processing)) &&
                 SEQ_LOAD(h->progress[kind].steppers) == 0 && !PEEK(h->world.gray[kind].chunks);
  if (is_ripe) POKE(h->progress[kind].is_ripe, true);
  return is_ripe;
}

// Leaves the last of the work to whoever has it.
static void await_other_steppers(thread *t, cycle_kind kind) {
  for (unsigned i = 0; i < 1001 && PEEK(t->heap->progress[kind].steppers) &&
                       !PEEK(t->world->gray[kind].chunks) && !thread_should_yield(t);
       i++)
    os_back_off(i);
}

bool cycle_work_until_ripe(thread *t, cycle_kind kind) {
  bool is_ripe = false;
  if (!cycle_step(t, kind, os_now() + DRIVER_STEP_NS) &&
      !(is_ripe = cycle_check_ripe(t->heap, kind)))
    await_other_steppers(t, kind);
  if (!is_ripe) thread_poll(t);
  return is_ripe;
}

// ---- Pauses

static void begin_collecting(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  if (h->check) h->check(h, "before a collection");
  changes_end(h);
  p->has_collected = true;
}

// Work that nobody has asked for is better done beside the program.
static int64_t work_deadline(const pause_record *p, pause_intent intent) {
  int64_t deadline = pause_deadline(p);
  return intent == INTENT_PACE ? time_min(deadline, p->stopped + WORK_IN_PAUSE_NS) : deadline;
}

static void advance_soft_clock(ebb_heap *h) {
  soft_clock_advance(&h->lifetime, size_less(space_limit(&h->space), space_occupied(&h->space)));
}

void collect_in_pause(pause_record *p, pause_intent intent) {
  ebb_heap *h = p->owner->heap;
  const space *s = &h->space;
  int64_t deadline = work_deadline(p, intent);
  begin_collecting(p);
  if (!young_advance(p, deadline)) return;
  bool may_advance = intent == INTENT_PACE    ? full_wants_pause(h)
                     : intent == INTENT_YOUNG ? s->phase == PHASE_SWEEPING
                                              : s->phase != PHASE_IDLE;
  if (may_advance) full_advance(p, deadline);
  if (s->young_phase != YOUNG_IDLE || s->phase == PHASE_SWEEPING) return;
  pause_cause cause = p->cause;
  if (intent == INTENT_YOUNG ||
      (intent == INTENT_PACE && pace_cycle_due(h, &cause) == CYCLE_YOUNG)) {
    young_start(p);
    if (intent == INTENT_PACE && !pacer_expects_short_young_cycle(&h->pacer)) return;
    if (!young_advance(p, deadline)) return;
  }
  if (s->phase != PHASE_IDLE) return;
  bool starts =
      intent == INTENT_FULL || (intent == INTENT_PACE && pace_cycle_due(h, &cause) == CYCLE_FULL);
  if (!starts || p->phase_before != PHASE_IDLE || p->young_number) advance_soft_clock(h);
  if (!starts) return;
  full_start(p, intent == INTENT_FULL ? p->cause : cause, true);
  young_advance(p, deadline);
}

bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience) {
  ebb_heap *h = t->heap;
  const space *s = t->space;
  bool needs_full = intent == INTENT_YOUNG ? s->phase == PHASE_SWEEPING : s->phase != PHASE_IDLE;
  cycle_kind kind = s->young_phase != YOUNG_IDLE ? CYCLE_YOUNG
                    : needs_full                 ? CYCLE_FULL
                                                 : CYCLE_NONE;
  if (kind != CYCLE_NONE && !cycle_work_until_ripe(t, kind)) return true;
  pause_record p;
  uint64_t pauses = h->pause_count;
  if (!pause_try_begin(&p, t, cause, patience)) return pauses != h->pause_count;
  if (intent != INTENT_HOLD && intent != INTENT_YOUNG) h->is_held = false;
  collect_in_pause(&p, intent);
  pause_end(&p);
  return true;
}

bool cycle_run(thread *t, pause_cause cause, int64_t patience) {
  ebb_heap *h = t->heap;
  for (uint64_t wanted = h->cycles_started + 1; h->cycles_finished < wanted;) {
    bool progressed =
        cycle_drive(t, cause, h->cycles_started < wanted ? INTENT_FULL : INTENT_ADVANCE, patience);
    if (!progressed && patience != EBB_FOREVER) return false;
  }
  return true;
}

void cycle_run_young(thread *t, pause_cause cause) {
  ebb_heap *h = t->heap;
  for (uint64_t wanted = h->young_started + 1; h->young_finished < wanted;) {
    if (h->young_started < wanted) {
      cycle_drive(t, cause, INTENT_YOUNG, EBB_FOREVER);
    } else if (cycle_work_until_ripe(t, CYCLE_YOUNG)) {
      pause_record p;
      if (!pause_try_begin(&p, t, cause, EBB_FOREVER)) continue;
      begin_collecting(&p);
      young_advance(&p, pause_deadline(&p));
      pause_end(&p);
    }
  }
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
  }
  if (h->space.phase == PHASE_EVACUATING) full_finish(p);  // Compaction will do better.
}

void collect_young_in_pause(pause_record *p) {
  begin_collecting(p);
  finish_young(p);
  while (p->owner->space->phase == PHASE_SWEEPING) full_advance(p, EBB_FOREVER);
  young_start(p);
  finish_young(p);
}

void collect_and_compact(pause_record *p, bool clears_soft) {
  ebb_heap *h = p->owner->heap;
  h->is_held = false;
  collect_young_in_pause(p);
  finish_full(p);
  h->lifetime.clears_soft = clears_soft;
  full_start(p, p->cause, false);
  finish_full(p);
  h->lifetime.clears_soft = false;
  compact(p);
  advance_soft_clock(h);
  COUNT(h->stats.last_resorts, clears_soft);
}

void release_free_memory(thread *t) {
  space_use_huge_pages(t->space, false);
  while (blocks_release_some(t->space, 0)) thread_poll(t);
  pool_release_memory(&t->space->pool);
  if (t->space->phase == PHASE_IDLE) entries_trim(t);
}
