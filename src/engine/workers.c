// The collector's own threads. They are attached like the program's and stop for pauses too.
// All take steps in a cycle; the first also faults pages in, and watches for the program to go
// idle. When it has long been idle they all end, until it stirs again.
#include "engine/heap.h"

void workers_wake(ebb_heap *h) {
  SEQ_ADD(h->workers.signal, 1);
  bell_ring(&h->workers.has_work);
}

// The fork's stop may lapse, and a worker at work would then spoil the heap for the child. It waits
// parked, because a caller in the middle of its turn is BUSY, and that too would spoil it.
void worker_sit_out_forks(thread *t) {
  ebb_heap *h = t->heap;
  while (fork_is_under_way() && !SEQ_LOAD(h->is_closing)) {
    carrier_park(t->carrier);
    while (!WAIT_UNTIL(&h->workers.has_work, !fork_is_under_way() || SEQ_LOAD(h->is_closing),
                       os_now() + FORK_WATCH_NS)) {
    }
    carrier_resume(t->carrier);
  }
}

static bool warm_pages(thread *t) {
  worker_set *workers = &t->heap->workers;
  word start = 0;
  size_t bytes = 0;
  if (!PEEK(workers->has_pages_to_warm)) return false;
  if (!blocks_warm_some(t->space, &start, &bytes)) {
    POKE(workers->has_pages_to_warm, false);
    return false;
  }
  carrier_park(t->carrier);
  space_prefault(t->space, start, bytes);
  carrier_resume(t->carrier);
  blocks_end_warming(t->space);
  return true;
}

// If the program has stirred meanwhile, one of the two sees that the workers are needed.
static void dismiss_workers(ebb_heap *h) {
  POKE(h->workers.count, 0);
  SEQ_STORE(h->workers.are_needed, false);
  if (SEQ_LOAD(h->workers.saw_activity)) workers_start(h);
  workers_wake(h);
}

typedef struct {
  int64_t period_end;
  uint64_t allocated;      // When the period began.
  unsigned quiet_periods;  // In a row, with nothing to do.
} idle_watch;

// How long to sleep.
static int64_t watch_for_idleness(thread *t, idle_watch *watch) {
  ebb_heap *h = t->heap;
  int64_t now = os_now();
  if (now < watch->period_end) return watch->period_end - now;
  period_report period = {.allocated = PEEK(h->world.allocated_bytes),
                          .footprint = space_footprint(&h->space),
                          .was_active = SEQ_SWAP(h->workers.saw_activity, false)};
  period.was_idle = period.allocated - watch->allocated < IDLE_ALLOCATION;
  watch->allocated = period.allocated;
  bool stays = h->front->period_ends && h->front->period_ends(t, period);
  bool is_quiet = period.was_idle && !period.was_active && !stays;
  watch->quiet_periods = is_quiet ? watch->quiet_periods + 1 : 0;
  if (watch->quiet_periods >= QUIET_PERIODS_MOST) dismiss_workers(h);
  watch->period_end = os_now() + IDLE_PERIOD_NS;
  return IDLE_PERIOD_NS;
}

// How long to sleep.
static int64_t take_turn(thread *t, idle_watch *watch) {
  ebb_heap *h = t->heap;
  BUSY(t);
  if (is_first_worker(t) && warm_pages(t)) return 0;
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    if (cycle_has_steps(h, kind) && !cycle_work_until_ripe(t, kind)) return 0;
  int64_t timeout = h->front->worker_turn ? h->front->worker_turn(t) : EBB_FOREVER;
  return timeout && is_first_worker(t) ? time_min(timeout, watch_for_idleness(t, watch)) : timeout;
}

static bool workers_are_needed(const ebb_heap *h) {
  return SEQ_LOAD(h->workers.are_needed) && !SEQ_LOAD(h->is_closing);
}

static void serve_heap(thread *t) {
  worker_set *workers = &t->heap->workers;
  idle_watch watch = {.period_end = os_now() + IDLE_PERIOD_NS};
  for (;; thread_poll(t)) {
    worker_sit_out_forks(t);
    uint32_t signal = SEQ_LOAD(workers->signal);
    if (!workers_are_needed(t->heap)) return;
    int64_t timeout = take_turn(t, &watch);
    if (timeout)
      (void)SLEEP_UNTIL(t, &workers->has_work, SEQ_LOAD(workers->signal) != signal,
                        deadline_after(os_now(), timeout));
  }
}

void workers_init(ebb_heap *h) {
  static const helper_job job = {"ebb-collector", true, WORKER_STACK_BYTES, serve_heap,
                                 workers_are_needed};
  worker_set *workers = &h->workers;
  for (unsigned i = 0; i < workers->wanted; i++) workers->places[i] = (helper){.job = &job};
  workers->count = 0;
  workers->were_started = workers->are_needed = workers->has_pages_to_warm = false;
}

// If threads cannot be had, the program's own do the work.
void workers_start(ebb_heap *h) {
  worker_set *workers = &h->workers;
  POKE(workers->were_started, true);
  if (SEQ_SWAP(workers->are_needed, true)) return;
  for (unsigned i = 0; i < workers->wanted && helper_start(h, &workers->places[i]); i++)
    POKE(workers->count, i + 1);
}

void workers_stop(ebb_heap *h) {
  workers_wake(h);
  for (unsigned i = 0; i < h->workers.wanted; i++) helper_close(&h->workers.places[i]);
}

void workers_note_growth(thread *t, size_t start_at, size_t warm_bytes) {
  worker_set *workers = &t->heap->workers;
  space *s = t->space;
  workers_note_activity(t);
  if (!PEEK(workers->were_started) && heap_usage_now(t->heap).footprint >= start_at)
    workers_start(t->heap);
  if (!PEEK(workers->count)) return;
  if (PEEK(s->warm_wanted) != warm_bytes / BLOCK_BYTES)
    POKE(s->warm_wanted, warm_bytes / BLOCK_BYTES);
  if (PEEK(workers->has_pages_to_warm) || !blocks_are_running_cold(s)) return;
  POKE(workers->has_pages_to_warm, true);
  workers_wake(t->heap);
}
