// A full cycle, in order. Its pauses come only when no young cycle is under way.
//
//   full_start        a pause: the snapshot makes everything old, and roots are shaded
//     mark_step       young cycles may come and go meanwhile
//   try_end_marking   a pause: the decision, after which marks are final
//     process_some    references are cleared and entries pruned
//   start_sweeping    a pause; only now may a dead object's cell be reused
//     sweep_some
//   end_sweeping      a pause
//   evacuate_some     in as many pauses as it takes
//
// Invariant: it traces and frees only what was allocated before its snapshot.
#include "collect/heap.h"

static void enter_phase(pause_record *p, cycle_phase phase) {
  ebb_heap *h = p->owner->heap;
  ASSERT(heap_is_paused(h));
  h->space.phase = phase;
  h->progress[CYCLE_FULL].is_ripe = false;
  barrier_configure(p->owner);
  h->observer->entered_phase(h);
}

void full_start(pause_record *p, pause_cause cause, bool may_evacuate) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = &h->lifetime;
  snapshot_take(p, CYCLE_FULL);
  h->cycle = (cycle_state){.cause = cause,
                           .start = p->start,
                           .bytes_before = space_occupied(&h->space),
                           .taken_before = h->young.taken};
  h->cycles_started++;
  if (may_evacuate) evacuation_choose(p, cause == CAUSE_IDLE);
  l->root_cursor = (entry_cursor){l->entry_count ? l->blocks : NULL, 0};
  l->final_cursor = (entry_cursor){l->finalizer_count ? l->blocks : NULL, 0};
  h->space.has_kept = l->finalizer_count;
  h->space.has_awaited_keys = false;
  enter_phase(p, PHASE_MARKING);
  mark_roots(p->owner, CYCLE_FULL);
}

static void try_end_marking(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = &h->lifetime;
  cycle_step(p->owner, CYCLE_FULL, deadline);
  if (mark_has_work(h, CYCLE_FULL)) return;
  enter_phase(p, PHASE_PROCESSING);
  l->prune_cursor = (entry_cursor){l->entry_count ? l->blocks : NULL, 0};
  l->sequence_at_decision = l->sequence;
  h->cycle.marking_end = os_now();
  POKE(h->stats.mark_ns, (uint64_t)(h->cycle.marking_end - h->cycle.start));
  if (h->check) h->check(h, "at the end of marking");
}

bool full_process_some(thread *t) {
  return references_process_some(t) || weak_holders_process_some(t->lifetime) ||
         entries_prune_some(t->lifetime);
}

static bool has_processing_left(const lifetime *l) {
  return l->discovered != DISCOVERED_END || l->weak_holders.chunks || l->prune_cursor.block;
}

static void start_sweeping(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = &h->lifetime;
  POKE(l->overdue, l->due.count);
  due_publish(l, &l->becoming_due);
  enter_phase(p, PHASE_SWEEPING);
  for (thread *t = h->world.threads; t; t = t->next) buffers_retire(t);
  h->cycle.is_short =
      h->cycle.cause == CAUSE_FULL_HEAP || pacer_is_short(&h->pacer, heap_usage_now(h));
  h->cycle.splits_pages = h->cycle.cause == CAUSE_IDLE || h->cycle.is_fragmented;
  sweep_begin(&h->space);
}

static bool note_swept(void *heap, uint32_t p) {
  ebb_heap *h = heap;
  space *s = &h->space;
  const page *swept = &s->pages[p];
  h->cycle.live_bytes += swept->old_count * swept->cell_bytes;
  if (UNLIKELY(s->ids)) ids_sweep_page(s, p);
  if (page_flags(s, p) & PAGE_SPARSE) {
    if (!swept->old_count) s->sparse[swept->sparse].page = NO_PAGE;
    return !swept->old_count;
  }
  bool splits = h->cycle.splits_pages && !(page_flags(s, p) & PAGE_YOUNG) &&
                !(s->may_move && page_may_move(s, p)) &&
                page_is_worth_emptying(swept->old_count, swept->cell_count);
  if (splits) page_split(s, p);
  return !splits;
}

bool full_sweep_some(ebb_heap *h) {
  return sweep_some(&h->space, h->cycle.is_short, note_swept, h);
}

static void end_sweeping(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  const cycle_progress *progress = &h->progress[CYCLE_FULL];
  h->space.has_kept = false;
  h->pacer.limit = space_limit(&h->space);
  pacer_finish(&h->pacer, CYCLE_FULL,
               (cycle_report){h->cycle.taken_before, h->cycle.live_bytes, progress->work,
                              progress->work_ns});
  // Native memory is freed only once its owners' cleaners run, so the low point says what is live.
  int64_t retained = SEQ_SWAP(h->external_low, PEEK(h->external_bytes));
  h->external_trigger =
      (int64_t)pacer_external_trigger(&h->pacer, retained > 0 ? (size_t)retained : 0);
  h->entries_at_sweep = h->lifetime.entry_count;
  h->external_at_sweep = PEEK(h->external_added);
  POKE(h->stats.live_bytes, h->cycle.live_bytes);
  COUNT(h->stats.full_collections, 1);
  enter_phase(p, PHASE_EVACUATING);
}

void full_finish(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  evacuation_finish(h);
  dead_types_free(&h->lifetime);
  enter_phase(p, PHASE_IDLE);
  h->cycles_finished++;
}

// Objects move only when nothing is young, so the pause must first hold a whole young cycle.
static void try_evacuating(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  if (h->cycle.failed_evacuations < FAILED_EVACUATIONS_MOST) {
    young_start(p);
    bool is_whole = young_advance(p, pause_deadline(p));
    h->cycle.failed_evacuations = is_whole ? 0 : h->cycle.failed_evacuations + 1;
    if (!is_whole || !evacuate_some(p)) return;
  }
  full_finish(p);
}

// A held cycle stops at every phase, and any other when the time is up.
void full_advance(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  const space *s = &h->space;
  ASSERT(s->young_phase == YOUNG_IDLE);
  bool is_ripe = h->progress[CYCLE_FULL].is_ripe;
  h->progress[CYCLE_FULL].is_ripe = false;
  if (s->phase == PHASE_EVACUATING) {
    if (s->sparse_count)
      try_evacuating(p);
    else
      full_finish(p);
    return;
  }
  if (s->phase == PHASE_MARKING && is_ripe) try_end_marking(p, deadline);
  if (s->phase == PHASE_PROCESSING && !(h->is_held && p->phase_before == PHASE_MARKING)) {
    cycle_step(p->owner, CYCLE_FULL, deadline);
    if (!has_processing_left(&h->lifetime)) start_sweeping(p);
  }
  if (s->phase != PHASE_SWEEPING) return;
  cycle_step(p->owner, CYCLE_FULL, deadline);
  if (s->sweep_cursor) return;
  end_sweeping(p);
  if (!s->sparse_count && !h->is_held) full_finish(p);
}
