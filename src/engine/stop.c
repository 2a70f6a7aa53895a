// The stopper's side of the handshake that carrier.h describes.
//
// Invariant: from a successful world_stop until its claim is lowered, no thread of that world is
// running; and under CLAIM_MOVE, all are parked.
//
// A stopper gives way to whoever may be waiting for its claim without being at a safepoint: a pause
// to a thread that is still, and any stop to a fork. Otherwise each could wait for the other.
// For the same reason a stop lets the others run now and then, while it waits for a thread that
// sleeps on a lock: one of them may hold it.
//
// Under musl one fork waits inside libc, running, for another's handlers, and those may wait for a
// lock of the stopper's. No stop can then succeed until the stopper goes on, so it is jammed, and
// fails.
#include "engine/heap.h"

// It may be polling only in another heap.
static void ask_to_stop(const thread *t) {
  spin_lock(&t->carrier->lock);
  for (thread *sibling = t->carrier->active; sibling; sibling = sibling->sibling)
    SEQ_STORE(sibling->fast.may_run, 0);
  spin_unlock(&t->carrier->lock);
}

void world_ask_to_stop(world *w, claim_purpose purpose) {
  unsigned running = 0;
  FOR_EACH_AWAKE(t, w)
  running += !t->is_collector && PEEK(t->state) == THREAD_RUNNING;
  POKE(w->stopped_threads, running);
  claim_set(&w->claim, purpose);
  FOR_EACH_AWAKE(t, w) {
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

typedef struct {
  claim_purpose purpose;
  bool can_wait;
  int64_t patience, start, next_complaint, next_respite;
} stop_attempt;

static bool must_give_up(const world *w, const stop_attempt *stop) {
  return must_give_way(w, stop->purpose) || (stop->can_wait && SEQ_LOAD(w->long_workers));
}

static bool is_jammed(world *w, const thread *t) {
  bool waits = thread_is_running(t) && os_thread_waits_to_fork(t->os_id);
  if (!waits || !w->jammed_since) w->jammed_since = waits ? os_now() : 0;
  if (!waits || os_now() - w->jammed_since < JAMMED_NS) return false;
  fail(EBB_ETIMEOUT,
       "thread %d cannot stop: its fork waits for another thread's fork handlers, which may want a "
       "lock that this thread holds",
       t->os_id);
  return carrier_current()->stop_was_jammed = true;
}

// Then there is no need to hold the others up to find out.
static bool is_still_jammed(world *w) {
  const thread *t = w->jammed_since ? w->threads : NULL;
  while (t && t->os_id != w->late_thread) t = t->next;
  if (!t) w->jammed_since = 0;
  return t && is_jammed(w, t);
}

typedef enum { HAS_STOPPED, MUST_GIVE_UP, MUST_START_AGAIN } stop_result;

// A thread that only sleeps can look like one that wants a lock, and several of those are all
// stopped only after one long wait. Threads that do share a lock need many short ones. So waits and
// respites go 1, 2, 1, 4, 1, 2, 1, 8 and so on, which gives each length the same share of the time.
static int64_t stretched(const world *w, int64_t ns) {
  return ns << lowest_bit((w->respites + 1) | 1U << RESPITE_DOUBLINGS_MOST);
}

// The late thread may want the lock under which an exit hook waits for the claim. False if there
// has been a pause meanwhile, which may have made the caller dormant.
static bool lend_claim(world *w) {
  uint64_t pauses = heap_of_world(w)->pause_number;
  claim_release(&w->claim);
  os_nap(RESPITE_NS);
  claim_take(&w->claim);
  return heap_of_world(w)->pause_number == pauses;
}

// The stopper itself may hold the lock, and can go on for a while if its pause can wait.
static stop_result give_respite(world *w, stop_attempt *stop) {
  claim_purpose purpose = stop->purpose;
  int64_t length = stretched(w, RESPITE_NS);
  w->respites++;
  stop->next_respite = w->late_ns + length + stretched(w, RESPITE_EVERY_NS);
  if (stop->can_wait) {
    POKE(w->respite_end, os_now() + length);
    return MUST_GIVE_UP;
  }
  if (EXIT_HOOK_HOLDS_A_LOCK && !lend_claim(w)) return MUST_GIVE_UP;
  claim_set(&w->claim, CLAIM_LOCK);
  (void)WAIT_UNTIL(&w->arrivals, must_give_way(w, purpose), os_now() + length);
  world_ask_to_stop(w, purpose);
  return MUST_START_AGAIN;
}

static stop_result await_stopped(world *w, const thread *t, stop_attempt *stop) {
  ebb_heap *h = heap_of_world(w);
  int64_t spin = world_has_core_to_spin_on(w) ? BRIEF_SPIN_NS : 0;
  thread_state state;
  while ((state = SEQ_LOAD(t->state)) == THREAD_RUNNING) {
    w->late_thread = t->os_id;
    w->late_ns = os_now() - stop->start;
    if (w->late_ns > stop->patience || must_give_up(w, stop)) return MUST_GIVE_UP;
    if (w->late_ns < spin) continue;
    if (w->late_ns >= stop->next_complaint) h->observer->still_waiting(h);
    while (w->late_ns >= stop->next_complaint) stop->next_complaint *= 10;
    if (w->late_ns >= stop->next_respite) {
      stop->next_respite = w->late_ns + RESPITE_EVERY_NS;
      if (is_jammed(w, t)) return MUST_GIVE_UP;
      bool may_want_lock = !WAITS_CAN_BE_SEEN || os_thread_waits_for_lock(t->os_id);
      if (may_want_lock && thread_is_running(t)) return give_respite(w, stop);
    }
    int64_t longest = time_min(stop->patience, time_min(stop->next_complaint, stop->next_respite));
    (void)WAIT_UNTIL(&w->arrivals, !thread_is_running(t) || must_give_up(w, stop),
                     stop->start + longest);
    w->late_ns = os_now() - stop->start;
  }
  return state == THREAD_PARKED || stop->purpose != CLAIM_MOVE ? HAS_STOPPED : MUST_GIVE_UP;
}

static bool stop_all(world *w, claim_purpose purpose, bool can_wait, int64_t patience) {
  world_check_whole(w);
  stop_attempt stop = {purpose,  can_wait,           patience,
                       os_now(), FIRST_COMPLAINT_NS, stretched(w, RESPITE_EVERY_NS)};
  w->late_ns = 0;
  carrier_current()->stop_was_jammed = false;
  if (must_give_up(w, &stop) || is_still_jammed(w)) return false;
  world_ask_to_stop(w, purpose);
  for (thread *t = w->threads; t && !t->is_dormant;) {
    stop_result result = await_stopped(w, t, &stop);
    if (result == MUST_GIVE_UP) return false;
    t = result == MUST_START_AGAIN ? w->threads : t->next;
  }
  w->jammed_since = w->respites = 0;
  return true;
}

bool world_stop(world *w, claim_purpose purpose, int64_t patience) {
  return stop_all(w, purpose, false, patience);
}

bool world_stop_if_convenient(world *w) { return stop_all(w, CLAIM_MOVE, true, EBB_FOREVER); }
