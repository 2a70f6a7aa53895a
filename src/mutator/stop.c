// The stopper's side of the handshake that carrier.h describes.
//
// Invariant: from a successful world_stop until its claim is lowered, no thread of that world is
// running; and under CLAIM_MOVE, all are parked.
//
// A stopper gives way to whoever may be waiting for its claim without being at a safepoint: a pause
// to a thread that is still, and any stop to a fork. Otherwise each could wait for the other.
#include "mutator/thread.h"

#define FIRST_COMPLAINT_NS (100 * MILLISECOND)

// It may be polling only in another heap.
static void ask_to_stop(const thread *t) {
  spin_lock(&t->carrier->lock);
  for (thread *sibling = t->carrier->active; sibling; sibling = sibling->sibling)
    SEQ_STORE(sibling->fast.limit, 0);
  spin_unlock(&t->carrier->lock);
}

void world_ask_to_stop(world *w, claim_purpose purpose) {
  unsigned running = 0;
  for (thread *t = w->threads; t; t = t->next)
    running += !t->is_collector && PEEK(t->state) == THREAD_RUNNING;
  POKE(w->stopped_threads, running);
  claim_set(&w->claim, purpose);
  for (thread *t = w->threads; t; t = t->next) {
    t->was_stopped = thread_is_running(t);
    if (t->was_stopped) ask_to_stop(t);
  }
}

static bool must_give_way(const world *w, claim_purpose purpose) {
  return SEQ_LOAD(w->fork_waits) || (purpose == CLAIM_MOVE && SEQ_LOAD(w->still_threads));
}

void world_await_turn(world *w, claim_purpose purpose, int64_t patience) {
  (void)WAIT_UNTIL(&w->arrivals, !must_give_way(w, purpose), deadline_after(os_now(), patience));
}

static bool await_stopped(world *w, const thread *t, int64_t start, int64_t patience) {
  claim_purpose purpose = claim_read(&w->claim);
  int64_t spin = world_has_core_to_spin_on(w) ? BRIEF_SPIN_NS : 0, complaint = FIRST_COMPLAINT_NS;
  thread_state state;
  while ((state = SEQ_LOAD(t->state)) == THREAD_RUNNING) {
    w->late_thread = t->os_id;
    w->late_ns = os_now() - start;
    if (w->late_ns > patience || must_give_way(w, purpose)) return false;
    if (w->late_ns < spin) continue;
    if (w->late_ns >= complaint) w->still_waiting(w);
    while (w->late_ns >= complaint) complaint *= 10;
    (void)WAIT_UNTIL(&w->arrivals, !thread_is_running(t) || must_give_way(w, purpose),
                     start + time_min(patience, complaint));
    w->late_ns = os_now() - start;
  }
  return state == THREAD_PARKED || purpose != CLAIM_MOVE;
}

bool world_stop(world *w, claim_purpose purpose, int64_t patience) {
  world_check_whole(w);
  int64_t start = os_now();
  w->late_ns = 0;
  if (must_give_way(w, purpose)) return false;
  world_ask_to_stop(w, purpose);
  for (thread *t = w->threads; t; t = t->next)
    if (!await_stopped(w, t, start, patience)) return false;
  return true;
}
