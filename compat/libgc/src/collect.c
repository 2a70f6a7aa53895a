// A collection, in order, and when one is due. The whole of it is one of the engine's pauses, in
// which the workers are let go while there is marking to do.
#include "libgc.h"

#define CLEARED_STACK_BYTES (4 * KIB)

static bool is_collecting;
static size_t announced_bytes;

bool is_marking(void) { return heap && heap->space.phase == PHASE_MARKING; }

static void announce(collection_event event) {
  if (settings.on_event) settings.on_event(event);
}

// ---- Sizing

size_t heap_bytes(void) {
  size_t bytes = size_max(PEEK(heap->space.resident_blocks) * BLOCK_BYTES, heap->pacer.least_goal);
  return size_max(size_min(bytes, settings.heap_most), space_footprint(&heap->space));
}

static heap_usage usage_with(size_t fresh_bytes) {
  return (heap_usage){space_footprint(&heap->space) + fresh_bytes,
                      space_occupied(&heap->space) + fresh_bytes, cells.taken_bytes + fresh_bytes,
                      0};
}

bool collection_is_due(size_t fresh_bytes) {
  return !settings.only_on_request &&
         pacer_stopped_cycle_is_due(&heap->pacer, usage_with(fresh_bytes));
}

void collection_note_growth(void) {
  space *s = &heap->space;
  if (!PEEK(s->wants_huge_pages)) space_use_huge_pages(s, true);
  workers_note_growth(collector, STOPPED_WORKERS_START_AT,
                      pacer_stopped_memory_worth_warming(&heap->pacer, usage_with(0),
                                                         PEEK(s->resident_blocks) * BLOCK_BYTES));
  if (!GC_on_heap_resize || heap_bytes() <= announced_bytes) return;
  WITHOUT_CANCELLATION;
  GC_on_heap_resize(announced_bytes = heap_bytes());
}

// The pause is what marking costs, however many threads shared it.
static void resize(const pause_record *p) {
  static int64_t last_end;
  cycle_report report = full_note_swept(heap);
  int64_t now = os_now();
  report.work_ns = now - p->start;
  heap->pacer.limit = size_min(heap->pacer.limit, settings.heap_most);
  pacer_finish_stopped(&heap->pacer, report, (scanned_bytes){.cells = cells.scanned_bytes},
                       p->start - last_end);
  last_end = now;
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
  bool has_help = PEEK(heap->workers.count) && kinds_allow_parallel_marking();
  cycle_step(collector, CYCLE_FULL, has_help ? os_now() + MARK_ALONE_NS : EBB_FOREVER);
  while (mark_has_gray(heap, CYCLE_FULL)) enlist_workers();
}

// A stopped thread may hold any lock of libc's, so nothing here calls malloc or stdio.
static void stop_and_mark(void) {
  announce(EVENT_PRE_STOP_WORLD);
  mutators_stop();
  announce(EVENT_POST_STOP_WORLD);
  announce(EVENT_MARK_START);
  full_enter_phase(heap, PHASE_MARKING);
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
  full_enter_phase(heap, PHASE_SWEEPING);
  links_forget_cleared();
  cells_sweep(cause == CAUSE_FULL_HEAP, settings.stress);
  announce(EVENT_RECLAIM_END);
}

static void *collect_in_one_pause(void *cause) {
  ebb_heap *h = heap;
  pause_record p;
  pause_begin(&p, collector, *(pause_cause *)cause);
  full_note_start(&p, p.cause, cells.taken_bytes);
  POKE(h->world.allocated_bytes, bytes_allocated());
  cells.freed_before = bytes_freed();
  with_libraries_held(stop_and_mark);
  sweep(p.cause);
  resize(&p);
  full_enter_phase(heap, PHASE_IDLE);
  pause_release(&p);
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
  while (blocks_release_some(&heap->space,
                             pacer_stopped_memory_worth_keeping(&heap->pacer, usage_with(0)))) {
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
  if (fits) pacer_set_least_goal(&heap->pacer, heap_bytes() + bytes);
  unlock();
  return fits;
}
