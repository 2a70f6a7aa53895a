// How threads share a cycle's work. Between its pauses, running threads take short steps, the
// collector's and the program's alike.
//
// Invariant: a pause never finds a step half done, so it can tell from the lists alone that a phase
// is over. A phase is ripe when a step has found nothing to do, which is only a hint to pause.
#include "engine/heap.h"

// ---- Steps

// Processing is all under one lock, so a second thread would only get in the way.
static bool step_begin(ebb_heap *h, cycle_kind kind) {
  uint32_t none = 0;
  if (kind == CYCLE_FULL && h->space.phase == PHASE_PROCESSING)
    return SEQ_CAS(h->progress[kind].steppers, none, 1);
  return SEQ_ADD(h->progress[kind].steppers, 1);
}

bool cycle_step(thread *t, cycle_kind kind, int64_t deadline) {
  ebb_heap *h = t->heap;
  WITHOUT_CANCELLATION;  // The host's trace functions and destructors will run.
  BUSY(t);
  if (!step_begin(h, kind)) return false;
  bool worked = h->front->step(t, kind, deadline);
  SEQ_ADD(h->progress[kind].steppers, UINT32_MAX);
  return worked;
}

bool cycle_check_ripe(ebb_heap *h, cycle_kind kind) {
  cycle_progress *progress = &h->progress[kind];
  bool is_ripe = SEQ_LOAD(progress->steppers) == 0 && !PEEK(progress->gray.chunks);
  if (is_ripe) POKE(progress->is_ripe, true);
  return is_ripe;
}

// Leaves the last of the work to whoever has it.
static void await_other_steppers(thread *t, const cycle_progress *progress) {
  for (unsigned i = 0; i < BACK_OFFS_FOR_A_STEP && PEEK(progress->steppers) &&
                       !PEEK(progress->gray.chunks) && !thread_should_yield(t);
       i++)
    os_back_off(i);
}

bool cycle_work_until_ripe(thread *t, cycle_kind kind) {
  bool is_ripe = false;
  if (!cycle_step(t, kind, os_now() + DRIVER_STEP_NS) &&
      !(is_ripe = cycle_check_ripe(t->heap, kind)))
    await_other_steppers(t, &t->heap->progress[kind]);
  if (!is_ripe) thread_poll(t);
  return is_ripe;
}

// ---- A full cycle's record

void full_note_start(pause_record *p, pause_cause cause, size_t taken) {
  ebb_heap *h = p->owner->heap;
  full_cycle *full = &h->full;
  ASSERT(heap_is_paused(h) && h->space.phase == PHASE_IDLE);
  full->started++;
  full->cause = cause;
  full->start = p->start;
  full->bytes_before = space_occupied(&h->space);
  full->taken_before = taken;
  h->progress[CYCLE_FULL] = (cycle_progress){0};
}

void full_enter_phase(ebb_heap *h, cycle_phase phase) {
  ASSERT(heap_is_paused(h));
  if (h->space.phase == PHASE_MARKING) POKE(h->stats.mark_ns, (uint64_t)(os_now() - h->full.start));
  h->full.finished += phase == PHASE_IDLE;
  h->space.phase = phase;
  h->progress[CYCLE_FULL].is_ripe = false;
  h->observer->entered_phase(h);
}

cycle_report full_note_swept(ebb_heap *h) {
  const cycle_progress *progress = &h->progress[CYCLE_FULL];
  h->pacer.limit = heap_limit(h);
  POKE(h->stats.live_bytes, h->space.swept_live_bytes);
  COUNT(h->stats.full_collections, 1);
  return (cycle_report){.allocated = h->full.taken_before,
                        .survived = h->space.swept_live_bytes,
                        .work = progress->work,
                        .work_ns = progress->work_ns,
                        .kept = h->space.swept_kept_bytes,
                        .after = heap_usage_now(h)};
}
