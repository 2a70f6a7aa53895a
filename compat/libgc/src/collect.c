// The parts of a cycle, and a collection that does them all in one of the engine's pauses. The
// workers are let go within that while there is marking to do.
//
// Invariant: marks are all clear between cycles, and `old` then says what the last one kept.
#include "collect.h"

#define CLEARED_STACK_BYTES (4 * KIB)

static struct {
  bool is_young;
  bool is_in_hand;  // The client is being called back, and must not start another.
  bool has_marks, is_marked;
  bool (*mark)(void);
  stop_fn should_stop;
  size_t kept_bytes;  // Marked only for finalizers.
  int64_t last_end;
} cycle;

size_t bytes_kept_for_finalizers(void) { return cycle.kept_bytes; }
bool cycle_is_young(void) { return cycle.is_young; }
bool marks_are_in_use(void) { return cycle.has_marks; }

bool collector_is_free(void) { return !cycle.is_in_hand && !lock_is_nested(); }
bool collection_is_allowed(void) { return collector_is_free() && !GC_dont_gc; }

// The log tells of a young cycle only in its last pause.
static void enter_phase(cycle_phase phase) {
  if (!cycle.is_young) full_enter_phase(heap, phase);
  heap->space.phase = phase;
  heap->progress[CYCLE_FULL].is_ripe = false;
}

// ---- Marking

static bool enlist_workers(stop_fn should_stop) {
  ebb_heap *h = heap;
  bool is_ripe = false;
  marking_is_shared = true;
  claim_set(&h->world.claim, CLAIM_LOCK);
  do {
    POKE(h->progress[CYCLE_FULL].is_ripe, false);
    workers_wake(h);
  } while (!(is_ripe = cycle_work_until_ripe(collector, CYCLE_FULL)) && !should_stop());
  world_stop(&h->world, CLAIM_MOVE, EBB_FOREVER);
  marking_is_shared = false;
  FOR_EACH_AWAKE(worker, &h->world) thread_hand_in(worker);
  return is_ripe;
}

static bool mark_unless_stopped(stop_fn should_stop) {
  bool has_help = PEEK(heap->workers.count) && kinds_allow_parallel_marking();
  cycle_step(collector, CYCLE_FULL, os_now() + MARK_ALONE_NS);
  while (mark_has_gray(heap, CYCLE_FULL)) {
    if (should_stop() || (has_help && !enlist_workers(should_stop))) return false;
    if (!has_help) cycle_step(collector, CYCLE_FULL, os_now() + DRIVER_STEP_NS);
  }
  return true;
}

void mark_to_the_end(void) { mark_unless_stopped(never_stop); }

static size_t take_tally(thread *t) {
  size_t bytes = *kept_by(t);
  *kept_by(t) = 0;
  return bytes;
}

static void end_marking(void) {
  announce(EVENT_MARK_END);
  links_clear(false);
  tallies_kept = true;
  finalizers_find_due();
  tallies_kept = false;
  cycle.kept_bytes = take_tally(collector);
  FOR_EACH_AWAKE(worker, &heap->world) cycle.kept_bytes += take_tally(worker);
  links_clear(true);
  toggles_forget_dead();
  GC_gc_no++;
}

// A stopped thread may hold any lock of libc's, so nothing here calls malloc or stdio.
static void mark_while_stopped(void) {
  announce(EVENT_PRE_STOP_WORLD);
  mutators_stop();
  announce(EVENT_POST_STOP_WORLD);
  announce(EVENT_MARK_START);
  cycle.has_marks = true;
  buffers_settle();
  roots_shade();
  if ((cycle.is_marked = cycle.mark())) end_marking();
  announce(EVENT_PRE_START_WORLD);
  mutators_resume();
  announce(EVENT_POST_START_WORLD);
}

// ---- The parts

void cycle_begin(pause_record *p, bool is_young) {
  workers_note_activity(collector);
  cycle.is_young = is_young;
  full_note_start(p, p->cause, 0);
  heap->full.started -= is_young;
  enter_phase(PHASE_MARKING);
}

// Crystal takes a lock in the first callback, and lets it go when it is asked for its roots. So the
// two always come in pairs.
void prepare_to_stop(void) {
  cycle.is_in_hand = true;
  if (settings.on_start) settings.on_start();
  toggles_ask();
  cycle.is_in_hand = false;
}

// The other threads run during the sweep, but take no page.
bool stop_and_mark(bool (*mark)(void)) {
  cycle.is_in_hand = true;
  cycle.mark = mark;
  marking_is_shared = false;
  with_roots_held(mark_while_stopped);
  if (cycle.is_marked) {
    announce(EVENT_RECLAIM_START);
    lone_cells_free_deferred();
    disclaim_dead();
    if (objects_are_checked()) check_objects();
    POKE(heap->world.allocated_bytes, bytes_allocated());
    cells.freed_before = bytes_freed();
    heap->full.taken_before = cells.taken_bytes;
    enter_phase(PHASE_SWEEPING);
    cells_begin_sweep(heap->full.cause == CAUSE_FULL_HEAP);
  }
  cycle.is_in_hand = cycle.has_marks = false;
  marking_is_shared = true;
  return cycle.is_marked;
}

void sweep_to_the_end(void) {
  while (cells_sweep_some(settings.stress)) {
  }
}

void cycle_end(pause_record *p, int64_t cost_ns) {
  cells_end_sweep();
  lone_cells_free_deferred();
  if (cycle.is_young) {
    p->young.number = COUNT(heap->stats.young_collections, 1);
    p->young.allocated = heap->full.taken_before;
    p->young.survived = size_less(heap->full.taken_before, cells.reclaimed_bytes);
  } else {
    cycle_report report = full_note_swept(heap);
    report.work_ns = cost_ns;
    report.kept = cycle.kept_bytes;
    heap_resize(report, p->start - cycle.last_end);
  }
  cycle.last_end = os_now();
  heap_note_collection(cost_ns);
  enter_phase(PHASE_IDLE);
}

// Addresses that the collector left below the stack's top would turn up in later frames.
EXPORT NOINLINE void *GC_clear_stack(void *result) {
  char frames[CLEARED_STACK_BYTES];
  explicit_bzero(frames, sizeof frames);
  return result;
}

void cycle_tidy(void) {
  cycle.is_in_hand = true;
  announce(EVENT_RECLAIM_END);
  if (entries_are_worth_packing(heap->entries.count, heap->entries.capacity, false))
    entries_trim(collector);
  links_shrink();
  announce(EVENT_END);
  cycle.is_in_hand = false;
  GC_clear_stack(NULL);
}

void cycle_abandon(void) {
  space *s = &heap->space;
  chunk_list *gray = &heap->progress[CYCLE_FULL].gray;
  thread_hand_in(collector);
  pool_give_all(&s->pool, gray->chunks);
  gray->chunks = NULL;
  while (chore_take(s, CHORE_RESCAN_FULL) != NO_PAGE || chore_take(s, CHORE_CHANGED) != NO_PAGE) {
  }
  memset(s->mark, 0, s->top * BLOCK_BITMAP_BYTES);
  lone_cells_free_deferred();
  enter_phase(PHASE_IDLE);
}

// ---- All in one pause

static bool mark_all(void) { return mark_unless_stopped(cycle.should_stop); }

// The pause is what marking costs, however many threads shared it.
bool collect(pause_cause cause, stop_fn should_stop) {
  if (!collection_is_allowed() || should_stop()) return false;
  WITHOUT_CANCELLATION;
  beside_wind_up();
  cycle.should_stop = should_stop;
  prepare_to_stop();
  announce(EVENT_START);
  markers_gather(heap->pacer.cycles[CYCLE_FULL].work_ns);
  pause_record p;
  pause_begin(&p, collector, cause);
  p.excuse = beside_take_excuse();
  cycle_begin(&p, false);
  bool is_marked = stop_and_mark(mark_all);
  if (is_marked) sweep_to_the_end();
  if (is_marked) cycle_end(&p, os_now() - p.start);
  if (!is_marked) cycle_abandon();
  pause_release(&p);
  markers_dismiss();
  // A worker would keep nobody waiting, but the program that asks may look at once.
  while ((cause == CAUSE_REQUEST || !PEEK(heap->workers.count)) && release_some()) {
  }
  if (is_marked) cycle_tidy();
  return is_marked;
}

// ---- On request

static bool collect_on_request(stop_fn should_stop, bool unmaps) {
  mutator_current();
  lock();
  bool collected = collect(CAUSE_REQUEST, should_stop);
  if (collected && unmaps) release_free_memory(collector);
  unlock();
  finalizers_attend();
  return collected;
}

EXPORT void GC_gcollect(void) {
  collect_on_request(settings.should_stop, settings.unmaps_on_request);
}
EXPORT void GC_gcollect_and_unmap(void) { collect_on_request(never_stop, true); }
EXPORT int GC_try_to_collect(stop_fn should_stop) {
  return collect_on_request(should_stop, settings.unmaps_on_request);
}

EXPORT int GC_collect_a_little(void) {
  mutator_current();
  lock();
  if (cycle_is_beside())
    beside_keep_pace(true);
  else
    collect_if_due(0);
  bool has_more = cycle_is_beside() && collection_is_allowed();
  unlock();
  finalizers_attend();
  return has_more;
}
