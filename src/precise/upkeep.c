// What a worker does between a cycle's steps: it takes the pauses that the program has not, gives
// memory back, and collects for a program that has gone idle.
#include "precise/collect.h"

// How long to wait before trying again, or EBB_FOREVER if the cycles need nothing more.
static int64_t end_ripe_phase(thread *t) {
  ebb_heap *h = t->heap;
  mutator *m = mutator_of(t);
  if ((h->space.young_phase == YOUNG_IDLE && !full_wants_pause(h)) || collection_is_suspended(h))
    return EBB_FOREVER;
  if (m->worker.deferred_at != h->pause_number) {
    m->worker.deferred_at = h->pause_number;
    return WORKER_DEFERENCE_NS;
  }
  pause_record p;
  if (PEEK(h->world.long_workers)) return WORKER_DEFERENCE_NS;
  if (!pause_try_begin(&p, t, CAUSE_PROGRESS, worker_patience(h->pause_goal))) {
    m->worker.retry_ns = time_min(2 * m->worker.retry_ns + WORKER_RETRY_NS, IDLE_PERIOD_NS);
    return m->worker.retry_ns == IDLE_PERIOD_NS ? EBB_FOREVER : m->worker.retry_ns;
  }
  collect_in_pause(&p, INTENT_PACE);
  pause_end(&p);
  return m->worker.retry_ns = 0;
}

static bool tidy(thread *t) {
  ebb_heap *h = t->heap;
  if (blocks_release_some(t->space, pacer_memory_worth_keeping(&h->pacer, heap_usage_now(h))))
    return true;
  if (h->space.phase != PHASE_IDLE || precise_of(h)->cycles_tidied == h->full.finished)
    return false;
  precise_of(h)->cycles_tidied = h->full.finished;
  entries_trim(t);
  return true;
}

int64_t upkeep_turn(thread *t) {
  int64_t timeout = end_ripe_phase(t);
  return timeout && is_first_worker(t) && tidy(t) ? 0 : timeout;
}

// Evacuation needs one cycle to find the sparse pages and another to empty them.
static void collect_for_idle_program(thread *t) {
  ebb_heap *h = t->heap;
  for (int round = 0; round < IDLE_ROUNDS_MOST && !PEEK(h->is_closing); round++) {
    uint64_t evacuated = PEEK(h->stats.evacuated_pages);
    if (!cycle_run(t, CAUSE_IDLE, IDLE_PATIENCE_NS) || idle_heap_is_compact(heap_usage_now(h)) ||
        (round && evacuated == PEEK(h->stats.evacuated_pages)))
      break;
  }
  release_free_memory(t);
}

// With no thread attached the program may be over, so the workers do not stay for a collection that
// is not yet allowed.
bool upkeep_period_ends(thread *t, period_report period) {
  ebb_heap *h = t->heap;
  precise_heap *precise = precise_of(h);
  idle_history *idle = &precise->idle;
  if (precise->cycles_seen != h->full.finished && h->full.cause == CAUSE_REQUEST)
    idle->footprint = h->pacer.live;
  precise->cycles_seen = h->full.finished;
  period.has_duties = PEEK(precise->lifetime.duties);
  bool time_allows = full_is_due_by_time(h);
  if (h->full.breakpoint != PHASE_NONE || collection_is_suspended(h)) return false;
  if (time_allows && !period.was_idle) POKE(precise->is_time_for_full, true);
  if (idle_collection_is_due(idle, period, time_allows)) {
    size_t duties = PEEK(precise->lifetime.duties);
    collect_for_idle_program(t);
    *idle = idle_history_after(*idle, space_footprint(t->space), duties,
                               PEEK(precise->lifetime.duties));
  } else if (period.was_idle && !idle->may_have_garbage) {
    // The last cycle may have left nothing to collect, and much to give back.
    release_free_memory(t);
  }
  return idle->may_have_garbage && PEEK(t->world->program_threads);
}
