// A collection, in order, and when one is due. The whole of it is one of the core's pauses, in
// which the workers are let go while there is marking to do.
#include "libgc.h"

#define MARKERS_START_AT (8 * MIB)  // Until then, waking one would take longer than marking.
#define WARM_BYTES (3 * HUGE_PAGE)
#define MARK_ALONE_NS (30 * MICROSECOND)
#define CLEARED_STACK_BYTES (4 * KIB)

static bool is_collecting;
static size_t announced_bytes;
static size_t recent_goal;  // Memory is kept up to this. It falls slowly, since the goal wavers.

bool is_marking(void) { return heap && heap->space.phase == PHASE_MARKING; }

static void enter_phase(cycle_phase phase) {
  heap->space.phase = phase;
  heap->observer->entered_phase(heap);
}

static void announce(collection_event event) {
  if (settings.on_event) settings.on_event(event);
}

// ---- Sizing

static size_t heap_goal(void) { return size_max(heap->pacer.goal, settings.heap_least); }

size_t heap_bytes(void) {
  size_t bytes = size_max(PEEK(heap->space.resident_blocks) * BLOCK_BYTES, settings.heap_least);
  return size_max(size_min(bytes, settings.heap_most), space_footprint(&heap->space));
}

// Holes that do not suit what is being allocated must not make it collect without end.
bool collection_is_due(size_t fresh_bytes) {
  size_t goal = heap_goal();
  return !settings.only_on_request && space_footprint(&heap->space) + fresh_bytes > goal &&
         cells.taken_bytes + fresh_bytes > size_less(goal, cells.live_bytes) / 2;
}

void collection_note_growth(void) {
  ebb_heap *h = heap;
  POKE(h->space.warm_wanted, size_min(WARM_BYTES, space_footprint(&h->space) / 2) / BLOCK_BYTES);
  workers_note_activity(collector);
  if (!PEEK(h->space.wants_huge_pages)) space_use_huge_pages(&h->space, true);
  if (!PEEK(h->has_used_workers) && space_footprint(&h->space) >= MARKERS_START_AT)
    workers_start(h);
  if (PEEK(h->worker_count) && !PEEK(h->wants_warm_pages) && blocks_are_running_cold(&h->space) &&
      PEEK(h->space.resident_blocks) * BLOCK_BYTES < heap_goal()) {
    POKE(h->wants_warm_pages, true);
    workers_wake(h);
  }
  if (!GC_on_heap_resize || heap_bytes() <= announced_bytes) return;
  WITHOUT_CANCELLATION;
  GC_on_heap_resize(announced_bytes = heap_bytes());
}

// The pause is what marking costs, however many threads shared it.
static void resize(const pause_record *p, int64_t program_ns) {
  ebb_heap *h = heap;
  h->pacer.limit = size_min(space_limit(&h->space), settings.heap_most);
  pacer_finish_stopped(
      &h->pacer,
      (cycle_report){h->cycle.taken_before, cells.live_bytes, .work_ns = os_now() - p->start},
      cells.scanned_bytes, program_ns);
  h->pacer.goal = heap_goal();
  recent_goal = size_max(h->pacer.goal, recent_goal / 8 * 7);
}

// ---- Marking

static void enlist_workers(void) {
  ebb_heap *h = heap;
  claim_set(&h->world.claim, CLAIM_LOCK);
  do {
    POKE(h->progress[CYCLE_FULL].is_ripe, false);
    workers_wake(h);
  } while (!cycle_work_until_ripe(collector, CYCLE_FULL));
  world_stop(&h->world, CLAIM_MOVE, EBB_FOREVER);
}

void mark_to_the_end(void) {
  bool has_help = PEEK(heap->worker_count) && kinds_allow_parallel_marking();
  cycle_step(collector, CYCLE_FULL, has_help ? os_now() + MARK_ALONE_NS : EBB_FOREVER);
  while (mark_has_work(heap, CYCLE_FULL)) enlist_workers();
}

// A stopped thread may hold any lock of libc's, so nothing here calls malloc or stdio.
static void stop_and_mark(void) {
  announce(EVENT_PRE_STOP_WORLD);
  mutators_stop();
  announce(EVENT_POST_STOP_WORLD);
  announce(EVENT_MARK_START);
  enter_phase(PHASE_MARKING);
  buffers_settle();
  roots_shade();
  mark_to_the_end();
  announce(EVENT_MARK_END);
  links_clear(false);
  finalizers_find_due();
  links_clear(true);
  GC_gc_no++;
  announce(EVENT_PRE_START_WORLD);
  mutators_resume();
  announce(EVENT_POST_START_WORLD);
}

// The other threads run meanwhile, but only on the holes that they had.
static void sweep(pause_cause cause) {
  announce(EVENT_RECLAIM_START);
  enter_phase(PHASE_SWEEPING);
  links_forget_cleared();
  cells_sweep(cause == CAUSE_FULL_HEAP, settings.stress);
  announce(EVENT_RECLAIM_END);
}

static void *collect_in_one_pause(void *cause) {
  ebb_heap *h = heap;
  pause_record p;
  pause_begin(&p, collector, *(pause_cause *)cause);
  int64_t program_ns = p.start - h->cycle.marking_end;
  h->cycle = (cycle_state){.cause = p.cause,
                           .start = p.start,
                           .bytes_before = p.bytes_before,
                           .taken_before = cells.taken_bytes};
  h->cycles_started++;
  h->progress[CYCLE_FULL] = (cycle_progress){0};
  POKE(h->world.allocated_bytes, bytes_allocated());
  cells.freed_before = bytes_freed();
  with_libraries_held(stop_and_mark);
  POKE(h->stats.mark_ns, (uint64_t)(os_now() - p.start));
  sweep(p.cause);
  resize(&p, program_ns);
  h->cycle.marking_end = os_now();
  h->cycles_finished++;
  POKE(h->stats.live_bytes, cells.live_bytes);
  COUNT(h->stats.full_collections, 1);
  enter_phase(PHASE_IDLE);
  pause_end(&p);
  return NULL;
}

// Addresses that the collector left below the stack's top would turn up in later frames.
EXPORT NOINLINE void *GC_clear_stack(void *result) {
  char frames[CLEARED_STACK_BYTES];
  explicit_bzero(frames, sizeof frames);
  return result;
}

bool collect(pause_cause cause) {
  if (is_collecting || lock_is_nested() || GC_dont_gc) return false;
  WITHOUT_CANCELLATION;
  workers_note_activity(collector);
  is_collecting = true;
  if (settings.on_start) settings.on_start();
  announce(EVENT_START);
  with_stack_top(collect_in_one_pause, &cause);
  entries_trim(collector);
  while (blocks_release_some(
      &heap->space, size_max(recent_goal, space_footprint(&heap->space)) + 4 * HUGE_PAGE)) {
  }
  announce(EVENT_END);
  is_collecting = false;
  GC_clear_stack(NULL);
  return true;
}

// ---- On request

static bool collect_on_request(bool only_if_due, bool unmaps) {
  mutator_current();
  lock();
  bool collected = (!only_if_due || collection_is_due(0)) && collect(CAUSE_REQUEST);
  if (collected && unmaps) release_free_memory(collector);
  unlock();
  finalizers_attend();
  return collected;
}

EXPORT void GC_gcollect(void) { collect_on_request(false, settings.unmaps_on_request); }
EXPORT void GC_gcollect_and_unmap(void) { collect_on_request(false, true); }

// A collection that has begun runs to its end.
EXPORT int GC_try_to_collect(int (*should_stop)(void)) {
  return !should_stop() && collect_on_request(false, settings.unmaps_on_request);
}

EXPORT int GC_collect_a_little(void) {
  collect_on_request(true, false);
  return 0;  // No work is ever left over.
}

EXPORT int GC_expand_hp(size_t bytes) {
  lock();
  size_t most = size_min(settings.heap_most, space_limit(&heap->space));
  bool fits = bytes <= size_less(most, heap_bytes());
  if (fits) settings.heap_least = heap_bytes() + bytes;
  heap->pacer.goal = heap_goal();
  unlock();
  return fits;
}
