// A full collection, in order. `pause_` functions run with the world stopped, after a young
// collection; between them, threads take steps beside the program.
//
//   pause_start_marking     roots are shaded, and the barrier logs overwritten values
//     mark_step
//   pause_try_end_marking   the decision: marks are final
//     process_some          references are cleared and entries pruned
//   pause_start_sweeping    only now may a dead object's memory be reused
//     sweep_some
//     evacuation_scan_some
//   evacuate_some           in as many pauses as it takes
//   pause_finish
#include "collect/heap.h"

enum { MARK_END_PERCENT = 70 };  // Of the pause goal.
// In a row. Roots or open objects alone can use up every pause, and then nothing can be evacuated.
enum { FAILED_COPIES_MOST = 8 };
#define DRIVER_STEP_NS MILLISECOND

static void enter_phase(ebb_heap *h, cycle_phase phase) {
  h->space.phase = phase;
  h->cycle.promoted_at_phase = h->promoted;
  h->is_ripe = false;
  h->observer->entered_phase(h);
}

static int64_t held_up_ns(const ebb_heap *h) { return (int64_t)PEEK(h->stats.pause_total_ns); }

static void pause_start_marking(pause_record *p, pause_cause cause, bool may_evacuate) {
  ebb_heap *h = p->owner->heap;
  h->cycle =
      (cycle_state){.cause = cause,
                    .start = p->start,
                    .bytes_before = heap_occupied(h),
                    .promoted_before = h->promoted,
                    .program_ns = p->start - h->cycle.start - (held_up_ns(h) - h->held_up_at_start),
                    .allocated_at_start = h->world.allocated_bytes};
  h->held_up_at_start = held_up_ns(h);
  h->promoted = h->world.marked_bytes = 0;
  POKE(h->marking_ns, 0);
  POKE(h->pacing_ns, 0);
  h->cycles_started++;
  h->pacer.markers = PEEK(h->worker_count);
  pacer_start(&h->pacer, pace_occupied(h));
  if (may_evacuate) evacuation_choose(h, cause == CAUSE_IDLE, pause_deadline(p, MARK_END_PERCENT));
  heap_note_useless_bytes(h, h->space.sparse_count * PAGE_BYTES);
  enter_phase(h, PHASE_MARKING);
  mark_roots(p->owner);
}

static bool mark_and_time(thread *t, int64_t deadline) {
  int64_t start = os_now();
  bool worked = mark_step(t, deadline);
  if (worked) COUNT(t->heap->marking_ns, os_now() - start);
  return worked;
}

static void pause_try_end_marking(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  lifetime *l = &h->lifetime;
  mark_and_time(p->owner, deadline);
  h->is_ripe = false;
  if (mark_has_work(h)) return;
  enter_phase(h, PHASE_PROCESSING);
  l->prune_cursor = (entry_cursor){l->entry_count ? l->blocks : NULL, 0};
  l->sequence_at_decision = l->sequence;
  h->cycle.marking_end = os_now();
  POKE(h->stats.live_bytes, h->world.marked_bytes);
  POKE(h->stats.mark_ns, (uint64_t)(h->cycle.marking_end - h->cycle.start));
  POKE(h->stats.mark_overflows, h->world.mark_overflows);
  h->pacer.limit = space_limit(&h->space);
  pacer_finish(&h->pacer,
               (cycle_report){h->world.marked_bytes, h->marking_ns, h->cycle.promoted_before,
                              h->cycle.program_ns, h->pacing_ns, heap_is_fragmented(h)},
               h->nursery_limit);
  if (h->check) h->check(h, "at the end of marking");
}

static bool process_some(thread *t) {
  return references_process_some(t) || weak_holders_process_some(t->lifetime) ||
         entries_prune_some(t->lifetime);
}

static bool has_processing_left(const lifetime *l) {
  return l->discovered != DISCOVERED_END || l->weak_holders.chunks || l->prune_cursor.block;
}

static void pause_start_sweeping(ebb_heap *h) {
  lifetime *l = &h->lifetime;
  POKE(l->overdue, l->due.count);
  due_publish(l, &l->becoming_due);
  enter_phase(h, PHASE_SWEEPING);
  sweep_begin(h);
  // Native memory is freed only once its owners' cleaners run, so the low point says what is live.
  int64_t retained = SEQ_SWAP(h->external_low, PEEK(h->external_bytes));
  h->external_trigger =
      (int64_t)pacer_external_trigger(&h->pacer, retained > 0 ? (size_t)retained : 0);
  h->side_bytes_at_sweep = l->entry_count * sizeof(entry);
  h->external_at_sweep = PEEK(h->external_added);
  COUNT(h->stats.full_collections, 1);
}

static void pause_finish(ebb_heap *h) {
  evacuation_finish(h);
  h->space.has_kept = false;
  dead_types_free(&h->lifetime);
  enter_phase(h, PHASE_IDLE);
  h->cycles_finished++;
}

// ---- Advancing

static bool step_once(thread *t) {
  switch (t->space->phase) {
    case PHASE_PROCESSING: return process_some(t);
    case PHASE_SWEEPING: return sweep_some(t->heap);
    case PHASE_EVACUATING: return evacuation_scan_some(t->heap);
    default: return false;
  }
}

bool cycle_step(thread *t, int64_t deadline) {
  ebb_heap *h = t->heap;
  bool worked = false;
  bool is_processing = t->space->phase == PHASE_PROCESSING;
  if (is_processing && SEQ_SWAP(h->is_processing, true)) return false;
  WITHOUT_CANCELLATION;  // Trace functions and destructors will run.
  BUSY(t);
  SEQ_ADD(h->steppers, 1);
  if (t->space->phase == PHASE_MARKING) worked = mark_and_time(t, deadline);
  while (step_once(t)) {
    worked = true;
    if (thread_should_yield(t) || os_now() > deadline) break;
  }
  SEQ_ADD(h->steppers, UINT32_MAX);
  if (is_processing) SEQ_STORE(h->is_processing, false);
  return worked;
}

// Only a hint: the pause checks for itself.
bool cycle_check_ripe(ebb_heap *h) {
  bool is_ripe =
      !SEQ_LOAD(h->is_processing) && SEQ_LOAD(h->steppers) == 0 && !PEEK(h->world.gray.chunks);
  if (is_ripe) POKE(h->is_ripe, true);
  return is_ripe;
}

// The end of a sweep that leaves nothing to evacuate can wait for whichever pause comes next.
bool cycle_wants_pause(const ebb_heap *h) {
  return PEEK(h->is_ripe) && !h->is_held &&
         (h->space.phase != PHASE_SWEEPING || h->space.sparse_count);
}

// A heap that is past its goal needs its sparse pages more than it needs another cycle.
static bool next_cycle_is_urgent(const ebb_heap *h) {
  size_t ahead = heap_footprint(h) > h->pacer.goal ? 0 : h->pacer.runway;
  return h->promoted - h->cycle.promoted_at_phase > MIB && heap_occupied(h) + ahead > h->pacer.goal;
}

// Moves on by at most one phase that has steps. A held cycle stops at every phase.
static void pause_advance(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  if (s->phase == PHASE_MARKING) {
    if (h->is_ripe) pause_try_end_marking(p, deadline);
    if (h->is_held) return;
  }
  if (s->phase == PHASE_PROCESSING) {
    if (!has_processing_left(&h->lifetime)) pause_start_sweeping(h);
  } else if (s->phase == PHASE_SWEEPING && h->cycle.sweep_cursor == h->cycle.sweep_end) {
    enter_phase(h, PHASE_EVACUATING);
    if (!s->sparse_count && !h->is_held) pause_finish(h);
  } else if (s->phase == PHASE_EVACUATING) {
    h->is_ripe = false;
    bool may_evacuate = p->young.outcome == YOUNG_COPIED && !s->chore_count[CHORE_UNSCANNED];
    h->cycle.failed_copies = p->young.outcome == YOUNG_COPIED ? 0 : h->cycle.failed_copies + 1;
    h->cycle.gives_up |= h->cycle.failed_copies == FAILED_COPIES_MOST || next_cycle_is_urgent(h);
    if ((may_evacuate || h->cycle.gives_up) && evacuate_some(p)) pause_finish(h);
  }
}

static void end_collection(ebb_heap *h) {
  soft_clock_advance(&h->lifetime, size_less(space_limit(&h->space), heap_occupied(h)));
}

void collect_in_pause(pause_record *p, pause_intent intent) {
  ebb_heap *h = p->owner->heap;
  pause_cause cause = p->cause;
  young_collect(p);
  if (h->is_held && intent == INTENT_YOUNG) return;
  pause_advance(p, pause_deadline(p, MARK_END_PERCENT));
  if (h->space.phase != PHASE_IDLE) return;
  bool starts =
      intent == INTENT_START || (intent == INTENT_YOUNG && pace_should_start_cycle(h, &cause));
  if (!starts || p->phase_before != PHASE_IDLE) end_collection(h);
  if (starts) pause_start_marking(p, cause, true);
}

// Leaves the last of the work to whoever has it.
static void await_other_steppers(thread *t) {
  for (unsigned i = 0; i < 1001 && PEEK(t->heap->steppers) && !PEEK(t->world->gray.chunks) &&
                       !thread_should_yield(t);
       i++)
    os_back_off(i);
}

bool cycle_work_until_ripe(thread *t) {
  bool is_ripe = false;
  if (!cycle_step(t, os_now() + DRIVER_STEP_NS) && !(is_ripe = cycle_check_ripe(t->heap)))
    await_other_steppers(t);
  if (!is_ripe) thread_poll(t);
  return is_ripe;
}

bool cycle_drive(thread *t, pause_cause cause, pause_intent intent, int64_t patience) {
  if (t->space->phase != PHASE_IDLE && !cycle_work_until_ripe(t)) return true;
  pause_record p;
  uint64_t young_collections = PEEK(t->heap->stats.young_collections);
  if (!pause_try_begin(&p, t, cause, patience))
    return young_collections != PEEK(t->heap->stats.young_collections);
  if (intent != INTENT_HOLD) t->heap->is_held = false;
  collect_in_pause(&p, intent == INTENT_HOLD ? INTENT_ADVANCE : intent);
  pause_end(&p);
  return true;
}

bool cycle_run(thread *t, pause_cause cause, int64_t patience) {
  ebb_heap *h = t->heap;
  for (uint64_t wanted = h->cycles_started + 1; h->cycles_finished < wanted;) {
    bool progressed =
        cycle_drive(t, cause, h->cycles_started < wanted ? INTENT_START : INTENT_ADVANCE, patience);
    if (!progressed && patience != EBB_FOREVER) return false;
  }
  return true;
}

// ---- All in one pause

static void finish_in_pause(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  while (h->space.phase != PHASE_IDLE) {
    if (h->space.phase == PHASE_EVACUATING) {
      pause_finish(h);  // Compaction will do better.
    } else {
      cycle_step(p->owner, EBB_FOREVER);
      h->is_ripe = true;
      pause_advance(p, EBB_FOREVER);
    }
  }
}

void collect_and_compact(pause_record *p, bool clears_soft) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  h->is_held = false;
  young_collect(p);
  finish_in_pause(p);
  h->lifetime.clears_soft = clears_soft;
  pause_start_marking(p, p->cause, false);
  finish_in_pause(p);
  h->lifetime.clears_soft = false;
  if (s->may_move) compact(h, p->cause == CAUSE_STRESS);
  for (uint32_t i = 0; i < s->top && p->cause != CAUSE_STRESS; i++)
    if (page_state(s, i) == PAGE_OLD && s->pages[i].first == i && !s->poisons)
      span_release_free_cells(s, i);
  end_collection(h);
  p->compacted = s->may_move;
  COUNT(h->stats.last_resorts, clears_soft);
}

void release_free_memory(thread *t) {
  while (pages_release_some(t->space, 0)) thread_poll(t);
  pool_release_memory(&t->space->pool);
  if (t->space->phase == PHASE_IDLE) entries_trim(t);
}
