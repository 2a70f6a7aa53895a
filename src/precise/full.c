// A full cycle, in order. Its pauses come only when no young cycle is under way.
//
//   full_start           a pause: the snapshot makes everything old, and roots are shaded
//     trace_step         young cycles may come and go meanwhile
//   try_end_marking      a pause: the decision, after which marks are final
//     full_process_some  references are cleared and entries pruned
//   start_sweeping       a pause; only now may a dead object's cell be reused
//     full_sweep_some
//   end_sweeping         a pause
//   evacuate_some        in as many pauses as it takes
//   full_finish          in the last of those
//
// Invariant: it traces and frees only what was allocated before its snapshot.
#include "precise/collect.h"

static void enter_phase(pause_record *p, cycle_phase phase) {
  full_enter_phase(p->owner->heap, phase);
  barrier_configure(p->owner);
}

// A pass over all entries, if there are any of the kinds that it is for.
static entry_cursor pass_over_entries(const ebb_heap *h, size_t wanted) {
  return (entry_cursor){wanted ? h->entries.blocks : NULL, 0};
}

void full_start(pause_record *p, pause_cause cause, sparse_choice choose) {
  ebb_heap *h = p->owner->heap;
  precise_heap *precise = precise_of(h);
  size_t finalizers = h->entries.of_kind[ENTRY_FINALIZER];
  snapshot_take(p, CYCLE_FULL, cause);
  full_note_start(p, cause, precise->young.taken);
  precise->external.from_snapshot = PEEK(precise->external.bytes);
  POKE(precise->is_time_for_full, false);
  POKE(precise->is_packed, false);
  if (choose) choose(p);
  judgement *cycle = judgement_of(h, CYCLE_FULL);
  cycle->root_cursor = pass_over_entries(h, h->entries.count);
  cycle->final_cursor = pass_over_entries(h, finalizers);
  cycle->has_given_up = false;
  h->space.has_kept = finalizers;
  loans_begin(h);
  enter_phase(p, PHASE_MARKING);
  mark_roots(p->owner, CYCLE_FULL);
}

static void try_end_marking(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = lifetime_of(h);
  cycle_step(p->owner, CYCLE_FULL, deadline);
  if (mark_has_work(h, CYCLE_FULL) || !loans_settle(p, deadline)) return;
  enter_phase(p, PHASE_PROCESSING);
  clearing_begin(h, CYCLE_FULL);
  l->prune_cursor = pass_over_entries(h, h->entries.count);
  l->sequence_at_decision = h->entries.sequence;
  verify_if_asked(p, "at the end of marking");
}

static int64_t external_bytes_freed(const external_memory *external) {
  return (int64_t)PEEK(external->added) - PEEK(external->bytes);
}

static bool run_a_destructor(ebb_heap *h) {
  external_memory *external = &precise_of(h)->external;
  int64_t before = external_bytes_freed(external);
  if (!destructors_run_one(lifetime_of(h), CYCLE_FULL)) return false;
  external->from_snapshot -= external_bytes_freed(external) - before;
  return true;
}

bool full_process_some(thread *t, bool is_hurried) {
  clearing_result result = clearing_do_some(t, CYCLE_FULL, is_hurried);
  if (result == CLEARED_BY_ANOTHER) return false;
  return result == CLEARED_SOME || run_a_destructor(t->heap) ||
         entries_prune_some(lifetime_of(t->heap));
}

static void start_sweeping(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = lifetime_of(h);
  due_publish(l, &l->becoming_due);
  enter_phase(p, PHASE_SWEEPING);
  FOR_EACH_AWAKE(t, &h->world) buffers_retire(t);
  sweep_begin(&h->space,
              h->full.cause == CAUSE_FULL_HEAP || pacer_is_short(&h->pacer, heap_usage_now(h)));
}

static bool note_swept(void *heap, uint32_t p) {
  ebb_heap *h = heap;
  space *s = &h->space;
  const page *swept = &s->pages[p];
  if (page_flags(s, p) & PAGE_SPARSE) {
    if (!swept->old_count) sparse_drop(s, &s->sparse[swept->sparse]);
    return !swept->old_count;
  }
  bool splits = (h->full.cause == CAUSE_IDLE || precise_of(h)->evacuation.is_needed) &&
                !(page_flags(s, p) & PAGE_YOUNG) && !(s->may_move && page_may_move(s, p)) &&
                page_is_worth_emptying(swept->old_count, swept->cell_count);
  if (splits) page_split(s, p);
  return !splits;
}

bool full_sweep_some(ebb_heap *h) {
  return sweep_some(&h->space, note_swept, h) || dead_types_free_some(h, CYCLE_FULL);
}

static void remember_cycle(ebb_heap *h, cycle_report report) {
  past_cycle *past = &precise_of(h)->past[CYCLE_FULL];
  bool is_fruitless = h->full.cause == CAUSE_TIME && cycle_was_fruitless(&h->pacer, report);
  *past = (past_cycle){os_now(), report.work_ns, PEEK(h->world.allocated_bytes),
                       lifetime_of(h)->duties, is_fruitless ? past->fruitless + 1 : 0};
}

// What a backlog of cleaners has yet to free must not pass for live, or the backlog would earn
// itself more room with every cycle.
static void renew_external_budget(ebb_heap *h) {
  external_memory *external = &precise_of(h)->external;
  int64_t lowest = SEQ_SWAP(external->lowest, PEEK(external->bytes));
  int64_t live = lowest < external->from_snapshot ? lowest : external->from_snapshot;
  int64_t was_live = external->budget.trigger - external->budget.growth;
  if (precise_of(h)->finalizer.was_behind && live > was_live) live = was_live;
  external->budget = external_budget_after_sweep(&h->pacer, live, PEEK(external->added));
}

static void end_sweeping(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  h->space.has_kept = false;
  cycle_report report = full_note_swept(h);
  report.survived += precise_of(h)->entry_bytes_counted = entry_bytes(h);
  backlog_note_kept(h, report.kept);
  report.kept += precise_of(h)->finalizer.due_bytes + lifetime_of(h)->due.count * sizeof(entry);
  // Free entries are room too, once they have been packed.
  size_t limit = h->pacer.limit + (h->entries.capacity - h->entries.count) * sizeof(entry);
  h->space.is_full =
      heap_is_brimming(report.survived, limit) ||
      (h->full.cause == CAUSE_FULL_HEAP && pacer_is_crawling(&h->pacer, report, limit));
  remember_cycle(h, report);
  pacer_finish(&h->pacer, CYCLE_FULL, report);
  renew_external_budget(h);
  enter_phase(p, PHASE_EVACUATING);
}

void full_finish(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  evacuation_finish(h);
  // If the sweep has left no room, the program would only have to wait for another cycle.
  bool needs_room = h->full.cause == CAUSE_FULL_HEAP ||
                    blocks_are_scarce(space_occupied(&h->space), space_limit(&h->space));
  if (p->cause == CAUSE_STRESS || entries_are_worth_packing(h->entries.count, h->entries.capacity,
                                                            h->space.is_full || needs_room))
    entries_pack(&h->entries, entry_moves,
                 lifetime_of(h)->is_in_one_pause || needs_room ? EBB_FOREVER : packing_deadline(p));
  enter_phase(p, PHASE_IDLE);
}

// Nothing old is freed until this cycle ends, not even the pages that it has emptied.
static bool has_room_to_go_on(const ebb_heap *h) {
  return pacer_overshoot(&h->pacer, heap_usage_now(h)) <= 0;
}

// Objects move only when nothing is young, so the pause must first hold a whole young cycle.
static void try_evacuating(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  evacuation *evacuating = &precise_of(h)->evacuation;
  if (!evacuating->missed ||
      (evacuating->missed < FAILED_EVACUATIONS_MOST && has_room_to_go_on(h))) {
    young_start(p, p->cause);
    bool is_whole = young_advance(p, evacuation_young_deadline(p));
    evacuating->missed = is_whole ? 0 : evacuating->missed + 1;
    if (!is_whole || (!evacuate_some(p) && has_room_to_go_on(h))) return;
  }
  full_finish(p);
}

static void try_end_processing(pause_record *p, int64_t deadline) {
  const ebb_heap *h = p->owner->heap;
  cycle_step(p->owner, CYCLE_FULL, deadline);
  if (!clearing_is_left(h, CYCLE_FULL) && !lifetime_of(h)->prune_cursor.block &&
      destructors_have_run(lifetime_of(h), CYCLE_FULL))
    start_sweeping(p);
}

static void try_end_sweeping(pause_record *p, int64_t deadline) {
  cycle_step(p->owner, CYCLE_FULL, deadline);
  if (!p->owner->space->sweep_cursor && !lifetime_of(p->owner->heap)->dead_types[CYCLE_FULL].count)
    end_sweeping(p);
}

static bool is_running_in(const ebb_heap *h, cycle_phase phase) {
  return h->space.phase == phase && full_is_running(h);
}

// Through as many phases as there is time for. Evacuation has pauses of its own.
void full_advance(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  ASSERT(h->space.young_phase == YOUNG_IDLE);
  bool is_ripe = h->progress[CYCLE_FULL].is_ripe;
  h->progress[CYCLE_FULL].is_ripe = false;
  if (is_running_in(h, PHASE_EVACUATING) && h->space.sparse_count) try_evacuating(p);
  if (is_running_in(h, PHASE_MARKING) && is_ripe) try_end_marking(p, deadline);
  if (is_running_in(h, PHASE_PROCESSING)) try_end_processing(p, deadline);
  if (is_running_in(h, PHASE_SWEEPING)) try_end_sweeping(p, deadline);
  if (is_running_in(h, PHASE_EVACUATING) && !h->space.sparse_count) full_finish(p);
}
