// A young cycle, in order, and the part of every snapshot that deals with what is young.
//
//   young_start          a pause: the snapshot, and roots are shaded
//     trace_step         from roots, cards and changed objects; what it marks is old
//   young_try_deciding   a pause: the decision
//     young_settle_some  weak slots are cleared and entries pruned, and only then are cells freed
//   young_finish         a pause
//
// Each pause goes on with the work for a little while, so one may do it all. A full snapshot needs
// only the last two steps, which then make everything old.
//
// Invariant: at most one of these is under way, and none while a full cycle sweeps.
#include "precise/collect.h"

void snapshot_take(pause_record *p, cycle_kind kind, pause_cause cause) {
  ebb_heap *h = p->owner->heap;
  world *w = &h->world;
  ASSERT(heap_is_paused(h) && h->space.phase != PHASE_SWEEPING);
  young_cycle *young = &precise_of(h)->young;
  int64_t delayed = (int64_t)PEEK(h->stats.pause_total_ns);
  h->pacer.markers = PEEK(h->workers.count);
  h->pacer.threads =
      (unsigned)size_min(PEEK(w->stopped_threads) + !p->owner->is_collector, w->cores);
  pacer_start(&h->pacer, kind, heap_usage_now(h),
              p->start - young->start - (delayed - young->delayed_before));
  FOR_EACH_AWAKE(t, w) buffers_retire(t);
  *young = (young_cycle){.started = young->started + (kind == CYCLE_YOUNG),
                         .finished = young->finished,
                         .start = p->start,
                         .delayed_before = delayed,
                         .taken = SEQ_SWAP(w->taken_bytes, 0),  // Any thread may add to it.
                         .allocated = w->allocated_bytes - young->allocated_before,
                         .allocated_before = w->allocated_bytes,
                         .first_pause = h->pause_number};

  backlog_take_snapshot(h, kind);
  h->progress[CYCLE_YOUNG] = (cycle_progress){0};
  bool may_use_probation = kind == CYCLE_YOUNG && h->space.phase == PHASE_IDLE &&
                           (cause == CAUSE_ALLOCATION || cause == CAUSE_FULL_HEAP);
  probation_take_snapshot(h, pacer_start_probation(&h->pacer, may_use_probation, young->taken));
  space_take_snapshot(&h->space, kind == CYCLE_FULL);
  entries_take_snapshot(&h->entries);
  if (!cycle_is_marking(h, CYCLE_FULL)) h->space.has_awaited_keys = false;
  cards_begin(h);
  long_objects_need(h, scan_job(kind));
  changes_take_snapshot(h, kind);
}

void young_start(pause_record *p, pause_cause cause) {
  ebb_heap *h = p->owner->heap;
  judgement *cycle = judgement_of(h, CYCLE_YOUNG);
  snapshot_take(p, CYCLE_YOUNG, cause);
  h->space.has_young_kept = h->entries.of_kind[ENTRY_FINALIZER];
  cycle->root_cursor = entries_judged(&h->entries);
  cycle->final_cursor = h->space.has_young_kept ? cycle->root_cursor : (entry_cursor){0};
  loans_take_snapshot(h);
  barrier_configure(p->owner);
  mark_roots(p->owner, CYCLE_YOUNG);
  precise_of(h)->young.roots_ns = os_now() - p->stopped;
}

bool young_settle_some(thread *t, bool is_hurried) {
  ebb_heap *h = t->heap;
  young_cycle *young = &precise_of(h)->young;
  if (!clearing_is_done(h, CYCLE_YOUNG)) {
    clearing_result result = clearing_do_some(t, CYCLE_YOUNG, is_hurried);
    return result == CLEARED_SOME || result == CLEARED_ALL;
  }
  lifetime *l = lifetime_of(h);
  if (cards_clean_some(h) || destructors_run_one(l, CYCLE_YOUNG) || entries_prune_young_some(l))
    return true;
  return destructors_have_run(l, CYCLE_YOUNG) &&
         (sweep_young_some(&h->space, &young->harvest) || dead_types_free_some(h, CYCLE_YOUNG));
}

void young_try_deciding(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  cycle_step(p->owner, CYCLE_YOUNG, deadline);
  if (mark_has_work(h, CYCLE_YOUNG)) return;
  h->space.young_phase = YOUNG_SWEEPING;
  clearing_begin(h, CYCLE_YOUNG);
  barrier_configure(p->owner);
  verify_if_asked(p, "at the end of marking");
}

static bool is_settled(const ebb_heap *h) {
  return clearing_is_done(h, CYCLE_YOUNG) && !cards_are_left(h) &&
         !entries_judged(&h->entries).block && h->space.judged_pages == NO_PAGE &&
         !lifetime_of(h)->dead_types[CYCLE_YOUNG].count;
}

// A pause has one event, so cycles that end in the same pause count as one collection.
static void report_young(pause_record *p, const young_cycle *young) {
  ebb_heap *h = p->owner->heap;
  p->young.allocated += young->allocated;
  p->young.survived += young->harvest.survived;
  if (p->young.number) return;
  p->young.number = COUNT(h->stats.young_collections, 1);
  p->young.began_here = young->first_pause == h->pause_number;
}

static void young_finish(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  const cycle_progress *progress = &h->progress[CYCLE_YOUNG];
  if (s->young_phase == YOUNG_SWEEPING) {
    young_cycle *young = &precise_of(h)->young;
    precise_heap *precise = precise_of(h);
    size_t old_entries = size_less(entry_bytes(h), precise->entry_bytes_counted);
    precise->entry_bytes_counted += old_entries;
    h->pacer.limit = heap_limit(h);
    pacer_finish(&h->pacer, CYCLE_YOUNG,
                 (cycle_report){young->taken, young->harvest.survived + old_entries, progress->work,
                                progress->work_ns,
                                .on_probation = s->is_on_probation ? young->harvest.survived : 0,
                                .freed_by_retry = young->harvest.freed_by_retry,
                                .after = heap_usage_now(h)});
    int64_t now = os_now(), cost = progress->work_ns + young->roots_ns;
    precise->past[CYCLE_YOUNG] =
        (past_cycle){.ended = now, .cost_ns = cost_after_cycle(precise->past[CYCLE_YOUNG], cost)};
    backlog_note_kept(h, young->harvest.kept);
    young->finished++;
    report_young(p, young);
  }
  s->young_phase = YOUNG_IDLE;
  s->has_young_kept = s->is_recalling = false;
  s->judged_flag = 0;
  s->young_flags = s->fresh_flag;
}

bool young_advance(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  const space *s = &h->space;
  if (s->young_phase == YOUNG_IDLE) return true;
  int64_t start = os_now();
  h->progress[CYCLE_YOUNG].is_ripe = false;
  if (s->young_phase == YOUNG_MARKING) young_try_deciding(p, deadline);
  if (s->young_phase != YOUNG_MARKING) {
    cycle_step(p->owner, CYCLE_YOUNG, deadline);
    if (is_settled(h)) young_finish(p);
  }
  p->young.work_ns += os_now() - start;
  return s->young_phase == YOUNG_IDLE;
}
