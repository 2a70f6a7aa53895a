// The collector's own threads. They are attached like the program's and stop for pauses too.
// All take steps in a cycle; the first also faults pages in, gives them back, and collects for a
// program that has gone idle. When it has long been idle they all end, until it stirs again.
#include "collect/heap.h"

#define WORKER_STACK_BYTES MIB
#define IDLE_PERIOD (2 * SECOND)
#define IDLE_ALLOCATION (256 * KIB)  // In one period.
#define WORTH_COLLECTING MIB
#define PATIENCE_MOST MILLISECOND
enum { QUIET_PERIODS_MOST = 2 };

void workers_wake(ebb_heap *h) {
  SEQ_ADD(h->work_signal, 1);
  bell_ring(&h->has_work);
}

static void worker_sleep(thread *t, uint32_t signal, int64_t timeout) {
  ebb_heap *h = t->heap;
  (void)SLEEP_UNTIL(t, &h->has_work, SEQ_LOAD(h->work_signal) != signal,
                    deadline_after(os_now(), timeout));
}

// A thread that is slow to stop must not hold up the others for a pause that can wait.
static int64_t patience(const ebb_heap *h) { return time_min(h->pause_goal / 4, PATIENCE_MOST); }

static bool warm_pages(thread *t) {
  word start = 0;
  size_t bytes = 0;
  if (!PEEK(t->heap->wants_warm_pages)) return false;
  if (!blocks_warm_some(t->space, &start, &bytes)) {
    POKE(t->heap->wants_warm_pages, false);
    return false;
  }
  carrier_park(t->carrier);
  space_prefault(t->space, start, bytes);
  carrier_resume(t->carrier);
  blocks_end_warming(t->space);
  return true;
}

typedef struct {
  int64_t period_end;
  uint64_t allocated;
  int64_t next_allowed;  // For a collection that no allocation has called for.
  bool may_have_garbage;
  bool has_stirred;        // The program itself, since the last such collection.
  unsigned quiet_periods;  // In a row, with nothing to do.
  int64_t retry_ns;        // After a stop that failed.
  uint64_t deferred_at;    // The count of pauses when it last left one to the program.
  uint64_t cycles_tidied;
} watch;

// Evacuation needs one cycle to find the sparse pages and another to empty them.
static void collect_for_idle_program(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  int64_t start = os_now();
  for (int round = 0; round < 8 && !PEEK(h->is_closing) && !h->is_held; round++) {
    uint64_t evacuated = PEEK(h->stats.evacuated_pages);
    if (!cycle_run(t, CAUSE_IDLE, 10 * PATIENCE_MOST)) break;
    size_t holes = PEEK(h->space.listed_bytes);
    if (holes < size_max(space_footprint(&h->space) / 4, MIB) ||
        (round && evacuated == PEEK(h->stats.evacuated_pages)))
      break;
  }
  release_free_memory(t);
  w->may_have_garbage = w->has_stirred = false;
  h->allocated_at_idle = PEEK(h->world.allocated_bytes);
  w->next_allowed = os_now() + 100 * (os_now() - start);
}

// The program may have let go of objects without allocating. With no thread attached it may also
// be over, so the workers do not stay for a collection that is not yet allowed.
static bool has_collection_to_come(const ebb_heap *h, const watch *w) {
  return w->may_have_garbage && PEEK(h->world.program_threads);
}

// If the program has stirred meanwhile, one of the two sees that the workers are needed.
static void dismiss_workers(ebb_heap *h) {
  POKE(h->worker_count, 0);
  SEQ_STORE(h->wants_workers, false);
  if (SEQ_LOAD(h->had_activity)) workers_start(h);
  workers_wake(h);
}

// How long to sleep.
static int64_t watch_for_idleness(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  int64_t now = os_now();
  if (now < w->period_end) return w->period_end - now;
  uint64_t allocated = PEEK(h->world.allocated_bytes);
  bool is_idle = allocated - w->allocated < IDLE_ALLOCATION,
       was_active = SEQ_SWAP(h->had_activity, false);
  w->may_have_garbage |=
      was_active && space_footprint(&h->space) > 4 * WORTH_COLLECTING && !CELL_HEAP;
  w->allocated = allocated;
  w->has_stirred |= was_active;
  bool has_garbage =
      w->has_stirred && allocated - h->allocated_at_idle > WORTH_COLLECTING && !CELL_HEAP;
  if (is_idle && (has_garbage || (w->may_have_garbage && now > w->next_allowed)))
    collect_for_idle_program(t, w);
  bool is_quiet = is_idle && !was_active && !has_collection_to_come(h, w);
  w->quiet_periods = is_quiet ? w->quiet_periods + 1 : 0;
  if (w->quiet_periods >= QUIET_PERIODS_MOST) dismiss_workers(h);
  w->period_end = os_now() + IDLE_PERIOD;
  return IDLE_PERIOD;
}

// How long to wait before trying again, or EBB_FOREVER if the cycle needs nothing more.
static int64_t work_on_cycle(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    if (cycle_has_steps(h, kind) && !cycle_work_until_ripe(t, kind)) return 0;
  if (CELL_HEAP || (h->space.young_phase == YOUNG_IDLE && !full_wants_pause(h))) return EBB_FOREVER;
  if (w->deferred_at != h->pause_count) {
    w->deferred_at = h->pause_count;
    return WORKER_DEFERENCE_NS;
  }
  pause_record p;
  if (!pause_try_begin(&p, t, CAUSE_PROGRESS, patience(h))) {
    w->retry_ns = 2 * w->retry_ns + 100 * MICROSECOND;
    if (w->retry_ns > IDLE_PERIOD) w->retry_ns = IDLE_PERIOD;
    return w->retry_ns == IDLE_PERIOD ? EBB_FOREVER : w->retry_ns;
  }
  collect_in_pause(&p, INTENT_PACE);
  pause_end(&p);
  return w->retry_ns = 0;
}

static bool tidy(thread *t, watch *w) {
  ebb_heap *h = t->heap;
  if (blocks_release_some(t->space, pacer_memory_worth_keeping(&h->pacer, heap_usage_now(h))))
    return true;
  if (h->space.phase != PHASE_IDLE || w->cycles_tidied == h->cycles_finished) return false;
  w->cycles_tidied = h->cycles_finished;
  entries_trim(t);
  return true;
}

static bool workers_are_wanted(const ebb_heap *h) {
  return SEQ_LOAD(h->wants_workers) && !SEQ_LOAD(h->is_closing);
}

// How long to sleep.
static int64_t take_turn(thread *t, watch *w) {
  bool is_first = t->helper == &t->heap->workers[0];
  // The fork's stop may lapse, and a worker at work would then spoil the heap for the child.
  if (fork_is_under_way()) return FORK_WATCH_NS;
  if (is_first && warm_pages(t)) return 0;
  int64_t timeout = work_on_cycle(t, w);
  if (!timeout || !is_first) return timeout;
  return !CELL_HEAP && tidy(t, w) ? 0 : time_min(timeout, watch_for_idleness(t, w));
}

static void serve_heap(thread *t) {
  ebb_heap *h = t->heap;
  watch w = {.period_end = os_now() + IDLE_PERIOD};
  for (;; thread_poll(t)) {
    uint32_t signal = SEQ_LOAD(h->work_signal);
    if (!workers_are_wanted(h)) return;
    int64_t timeout = take_turn(t, &w);
    if (timeout) worker_sleep(t, signal, timeout);
  }
}

void workers_init(ebb_heap *h) {
  static const helper_job job = {"ebb-collector", true, WORKER_STACK_BYTES, serve_heap,
                                 workers_are_wanted};
  for (unsigned i = 0; i < h->workers_wanted; i++) h->workers[i] = (helper){.job = &job};
  h->worker_count = 0;
  h->has_used_workers = h->wants_workers = h->wants_warm_pages = false;
}

// If threads cannot be had, the program's own do the work.
void workers_start(ebb_heap *h) {
  POKE(h->has_used_workers, true);
  if (SEQ_SWAP(h->wants_workers, true)) return;
  for (unsigned i = 0; i < h->workers_wanted && helper_start(h, &h->workers[i]); i++)
    POKE(h->worker_count, i + 1);
}

void workers_stop(ebb_heap *h) {
  workers_wake(h);
  for (unsigned i = 0; i < h->workers_wanted; i++) helper_close(&h->workers[i]);
}
