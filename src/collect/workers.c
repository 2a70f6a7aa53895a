// The collector's own threads. They are attached like the program's and stop for pauses too.
// All take steps in a cycle; the first also faults pages in, gives them back, and collects for a
// program that has gone idle. With nothing left to do they sleep until woken.
#include "collect/heap.h"

#define WORKER_STACK_BYTES MIB
#define IDLE_PERIOD (2 * SECOND)
#define IDLE_ALLOCATION (256 * KIB)  // In one period.
#define WORTH_COLLECTING MIB
#define PATIENCE_MOST MILLISECOND

thread *thread_new(ebb_heap *h) {
  thread *t = calloc(1, sizeof *t);
  if (!t) return NULL;
  t->heap = h;
  t->world = &h->world;
  t->lifetime = &h->lifetime;
  return t;
}

void workers_wake(ebb_heap *h) {
  SEQ_ADD(h->work_signal, 1);  // seq_cst: pairs with worker_sleep, so that one sees the other.
  if (SEQ_LOAD(h->sleeping_workers)) os_wake(&h->work_signal);
}

static void worker_sleep(thread *t, uint32_t signal, int64_t timeout) {
  ebb_heap *h = t->heap;
  carrier_park(t->carrier);
  SEQ_ADD(h->sleeping_workers, 1);
  if (SEQ_LOAD(h->work_signal) == signal) os_wait(&h->work_signal, signal, timeout);
  SEQ_ADD(h->sleeping_workers, UINT32_MAX);
  carrier_resume(t->carrier);
}

// A thread that is slow to stop must not hold up the others for a pause that can wait.
static int64_t patience(const ebb_heap *h) { return time_min(h->pause_goal / 4, PATIENCE_MOST); }

static bool warm_pages(thread *t) {
  word start = 0;
  size_t bytes = 0;
  if (!PEEK(t->heap->wants_warm_pages)) return false;
  if (!pages_warm_some(t->space, &start, &bytes)) {
    POKE(t->heap->wants_warm_pages, false);
    return false;
  }
  carrier_park(t->carrier);
  space_prefault(t->space, start, bytes);
  carrier_resume(t->carrier);
  return true;
}

typedef struct {
  int64_t period_end;
  uint64_t allocated, allocated_at_collection;
  int64_t next_allowed;  // For a collection that no allocation has called for.
  bool may_have_garbage;
  int64_t retry_ns;  // After a stop that failed.
  uint64_t cycles_tidied;
} watch;

// Evacuation needs one cycle to find the sparse pages and another to empty them.
static void collect_for_idle_program(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  int64_t start = os_now();
  for (int round = 0; round < 8 && !PEEK(h->is_closing) && !h->is_held; round++) {
    uint64_t evacuated = PEEK(h->stats.evacuated_pages);
    if (!cycle_run(t, CAUSE_IDLE, 10 * PATIENCE_MOST)) break;
    size_t holes = PEEK(h->space.hole_bytes) + PEEK(h->space.waste_bytes);
    if (holes < size_max(heap_footprint(h) / 4, MIB) ||
        (round && evacuated == PEEK(h->stats.evacuated_pages)))
      break;
  }
  release_free_memory(t);
  w->may_have_garbage = false;
  w->allocated_at_collection = PEEK(h->world.allocated_bytes);
  w->next_allowed = os_now() + 100 * (os_now() - start);
}

// How long to sleep.
static int64_t watch_for_idleness(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  int64_t now = os_now();
  if (now < w->period_end) return w->period_end - now;
  uint64_t allocated = PEEK(h->world.allocated_bytes);
  bool is_idle = allocated - w->allocated < IDLE_ALLOCATION,
       was_active = SEQ_SWAP(h->had_activity, false);
  w->may_have_garbage |= was_active && heap_footprint(h) > 4 * WORTH_COLLECTING;
  w->allocated = allocated;
  bool has_garbage = allocated - w->allocated_at_collection > WORTH_COLLECTING;
  if (is_idle && (has_garbage || (w->may_have_garbage && now > w->next_allowed)))
    collect_for_idle_program(t, w);
  w->period_end = os_now() + IDLE_PERIOD;
  return is_idle && !was_active && !w->may_have_garbage ? EBB_FOREVER : IDLE_PERIOD;
}

static void doze(thread *t, uint32_t signal, watch *w) {
  SEQ_STORE(t->heap->is_dozing, true);
  if (!SEQ_LOAD(t->heap->had_activity)) worker_sleep(t, signal, EBB_FOREVER);
  SEQ_STORE(t->heap->is_dozing, false);
  w->period_end = os_now() + IDLE_PERIOD;
}

// How long to wait before trying again, or EBB_FOREVER if the cycle needs nothing more.
static int64_t work_on_cycle(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  if (h->space.phase == PHASE_IDLE || h->is_held) return EBB_FOREVER;
  if (!cycle_work_until_ripe(t)) return 0;
  if (CELL_HEAP || !cycle_wants_pause(h)) return EBB_FOREVER;
  int64_t rest =
      h->space.phase == PHASE_EVACUATING ? h->last_young_end + 2 * patience(h) - os_now() : 0;
  if (rest > 0) return rest;
  pause_record p;
  if (!pause_try_begin(&p, t, CAUSE_PROGRESS, patience(h))) {
    w->retry_ns = 2 * w->retry_ns + 100 * MICROSECOND;
    if (w->retry_ns > IDLE_PERIOD) w->retry_ns = IDLE_PERIOD;
    return w->retry_ns == IDLE_PERIOD ? EBB_FOREVER : w->retry_ns;
  }
  collect_in_pause(&p, INTENT_YOUNG);
  pause_end(&p);
  return w->retry_ns = 0;
}

static bool tidy(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  if (pages_release_some(t->space, heap_memory_worth_keeping(h))) return true;
  if (CELL_HEAP || h->space.phase != PHASE_IDLE || w->cycles_tidied == h->cycles_finished)
    return false;
  w->cycles_tidied = h->cycles_finished;
  entries_trim(t);
  return true;
}

static void *worker_main(void *argument) {
  thread *t = argument;
  ebb_heap *h = t->heap;
  bool is_first = t == h->workers[0].thread;
  watch w = {.period_end = os_now() + IDLE_PERIOD};
  world_join(t);
  for (;; thread_poll(t)) {
    uint32_t signal = SEQ_LOAD(h->work_signal);
    if (SEQ_LOAD(h->is_closing)) break;
    if (is_first && warm_pages(t)) continue;
    int64_t timeout = work_on_cycle(t, &w);
    if (timeout == 0 || (is_first && tidy(t, &w))) continue;
    if (is_first && !CELL_HEAP) timeout = time_min(timeout, watch_for_idleness(t, &w));
    if (is_first && timeout == EBB_FOREVER)
      doze(t, signal, &w);
    else
      worker_sleep(t, signal, timeout);
  }
  world_leave(t);
  return NULL;
}

// If threads cannot be had, the program's own do the work.
void workers_start(ebb_heap *h) {
  if (SEQ_SWAP(h->tried_workers, true)) return;
  for (unsigned i = 0; i < h->workers_wanted; i++) {
    helper_thread *worker = &h->workers[i];
    if (!(worker->thread = thread_new(h))) return;
    worker->thread->is_collector = true;
    if (!os_spawn(&worker->id, "ebb-collector", WORKER_STACK_BYTES, worker_main, worker->thread)) {
      free(worker->thread);
      return;
    }
    COUNT(h->worker_count, 1);
  }
}

void workers_stop(ebb_heap *h) {
  SEQ_STORE(h->is_closing, true);
  workers_wake(h);
  for (unsigned i = 0; i < h->worker_count; i++) pthread_join(h->workers[i].id, NULL);
}
