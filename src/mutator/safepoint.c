// The handshake that stops and resumes threads. It uses no signals.
//
// Invariant: between a successful world_stop and world_resume, no thread of that world is running.
//
// The stopper sets `stop` and then reads each `is_running`; a thread sets `is_running` and then
// reads `stop`. All four are seq_cst, so at least one sees the other. The same goes for `limit`,
// which the stopper zeroes after setting `stop`, and its owner sets before reading `stop`.
#include "mutator/thread.h"

// Sleeping and being woken takes longer than most pauses.
#define PROGRAM_SPIN_NS (1000 * MICROSECOND)
#define HELD_STILL_EVENT (UINT64_C(1) << 32)
#define FIRST_COMPLAINT_NS (100 * MILLISECOND)
#define BRIEF_SPIN_NS (30 * MICROSECOND)

carrier *carrier_current(void) {
  static _Thread_local carrier current;
  return &current;
}

static void announce_parked(thread *t) {
  world *w = t->world;
  SEQ_STORE(t->is_running, false);
  if (!SEQ_LOAD(w->stopper_sleeps)) return;
  SEQ_ADD(w->arrivals, 1);
  os_wake(&w->arrivals);
}

void carrier_park(carrier *c) {
  for (thread *t = c->threads; t; t = t->sibling) {
    if (!PEEK(t->is_running)) continue;
    if (t->stack_high)
      view_capture(&t->stack.view, t->stack.top, THREAD_VIEW_WORDS, thread_stack_base(t));
    POKE(t->fast.limit, 0);
    announce_parked(t);
  }
}

static bool has_core_to_spin_on(const world *w) { return PEEK(w->stopped_threads) <= w->cores; }

static void await_resume(thread *t) {
  world *w = t->world;
  int64_t start = os_now(), waited = 0;
  int64_t spin = !has_core_to_spin_on(w) ? 0 : t->is_collector ? BRIEF_SPIN_NS : PROGRAM_SPIN_NS;
  for (; PEEK(w->stop) && waited < spin; waited = os_now() - start) {
    if (waited < BRIEF_SPIN_NS)
      os_relax();
    else
      os_yield();
  }
  SEQ_ADD(w->sleepers, 1);
  while (SEQ_LOAD(w->stop)) os_wait(&w->stop, true, EBB_FOREVER);
  SEQ_ADD(w->sleepers, UINT32_MAX);
}

// To wait in one heap while running in another could deadlock, so it is all or none.
void carrier_resume(carrier *c) {
  carrier_park(c);  // One that is running in another heap may have to wait too, and needs a view.
  for (;;) {
    thread *stopped = NULL;
    for (thread *t = c->threads; t; t = t->sibling) {
      if (t->blocking) continue;
      SEQ_STORE(t->is_running, true);
      if (SEQ_LOAD(t->world->stop)) stopped = t;
    }
    if (!stopped) break;
    for (thread *t = c->threads; t; t = t->sibling) announce_parked(t);
    await_resume(stopped);
  }
  for (thread *t = c->threads; t; t = t->sibling)
    if (!t->blocking) thread_arm(t);
}

// The low half of `held_still` counts these threads, and the high half counts their comings and
// goings. A pause begins only if the count was zero, and the word unchanged, throughout its stop.
void carrier_hold_still(carrier *c) {
  for (thread *t = c->threads; t; t = t->sibling) {
    t->is_held_still = PEEK(t->is_running);
    if (t->is_held_still) SEQ_ADD(t->world->held_still, HELD_STILL_EVENT + 1);
  }
  carrier_park(c);
}

void carrier_move_on(carrier *c) {
  for (thread *t = c->threads; t; t = t->sibling) {
    if (!t->is_held_still) continue;
    SEQ_STORE(t->is_running, true);  // Its limit is still zero, so it will poll.
    SEQ_ADD(t->world->held_still, HELD_STILL_EVENT - 1);
  }
}

static bool carrier_must_stop(const carrier *c) {
  for (thread *t = c->threads; t; t = t->sibling)
    if (!t->blocking && SEQ_LOAD(t->world->stop)) return true;
  return false;
}

void thread_arm(thread *t) {
  if (t->world->always_polls || t->owes_pacing) return;
  word end = t->sample_limit ? size_min(t->sample_limit, t->buffer.end) : t->buffer.end;
  SEQ_STORE(t->fast.limit, end ? end : 1);
  if (carrier_must_stop(t->carrier)) POKE(t->fast.limit, 0);
}

void thread_poll(thread *t) {
  if (UNLIKELY(t->blocking)) die("a safepoint was reached inside a blocking region");
  if (PEEK(t->is_running) && !carrier_must_stop(t->carrier)) return;
  carrier_park(t->carrier);
  carrier_resume(t->carrier);
}

void thread_sleep(thread *t, uint32_t *address, uint32_t value, int64_t timeout) {
  carrier_park(t->carrier);
  os_wait(address, value, timeout);
  carrier_resume(t->carrier);
}

// It may be polling only in another heap.
static void ask_to_stop(thread *t) {
  spin_lock(&t->carrier->lock);
  for (thread *sibling = t->carrier->threads; sibling; sibling = sibling->sibling)
    SEQ_STORE(sibling->fast.limit, 0);
  spin_unlock(&t->carrier->lock);
}

static bool await_parked(world *w, thread *t, int64_t start, int64_t patience) {
  int64_t spin = has_core_to_spin_on(w) ? BRIEF_SPIN_NS : 0, complaint = FIRST_COMPLAINT_NS;
  while (SEQ_LOAD(t->is_running)) {
    w->late_thread = t->os_id;
    w->late_ns = os_now() - start;
    if (w->late_ns > patience) return false;
    if (w->late_ns < spin) continue;
    if (w->late_ns >= complaint) w->still_waiting(w);
    while (w->late_ns >= complaint) complaint *= 10;
    uint32_t arrivals = SEQ_LOAD(w->arrivals);
    SEQ_STORE(w->stopper_sleeps, true);
    if (SEQ_LOAD(t->is_running))
      os_wait(&w->arrivals, arrivals, time_min(patience, complaint) - w->late_ns);
    SEQ_STORE(w->stopper_sleeps, false);
    w->late_ns = os_now() - start;
  }
  return true;
}

bool world_stop(world *w, int64_t patience) {
  int64_t start = os_now();
  w->late_ns = 0;
  unsigned running = 0;
  for (thread *t = w->threads; t; t = t->next) running += !t->is_collector && PEEK(t->is_running);
  POKE(w->stopped_threads, running);
  SEQ_STORE(w->stop, true);
  for (thread *t = w->threads; t; t = t->next) {
    t->was_stopped = SEQ_LOAD(t->is_running);
    if (t->was_stopped) ask_to_stop(t);
  }
  for (thread *t = w->threads; t; t = t->next)
    if (!await_parked(w, t, start, patience)) return false;
  return true;
}

bool world_stop_at_safepoints(world *w, int64_t patience) {
  uint64_t held_still = SEQ_LOAD(w->held_still);
  return held_still % HELD_STILL_EVENT == 0 && world_stop(w, patience) &&
         SEQ_LOAD(w->held_still) == held_still;
}

void world_resume(world *w) {
  SEQ_STORE(w->stop, false);
  if (SEQ_LOAD(w->sleepers)) os_wake(&w->stop);
}
