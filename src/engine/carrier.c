// The program's side of the handshake that carrier.h describes. It uses no signals.
//
// The inline paths poll by way of `may_run`. A stopper zeroes it after setting its claim, and its
// owner reads the claim after setting it, so a request is never overwritten.
#include "engine/heap.h"

THREAD_LOCAL(carrier, carrier_current, LOCAL_CARRIER)

int carrier_os_id(carrier *c) { return c->os_id ? c->os_id : (c->os_id = os_thread_id()); }

// ---- States

static void announce(carrier *c, thread_state state) {
  FOR_EACH_ACTIVE(t, c) {
    SEQ_STORE(t->state, state);
    if (state != THREAD_RUNNING) bell_ring(&t->world->arrivals);
  }
}

static void stop_running(carrier *c, thread_state state) {
  FOR_EACH_ACTIVE(t, c) {
    if (t->heap->front->thread_parks) t->heap->front->thread_parks(t);
    POKE(t->fast.may_run, 0);
    t->fast.is_parked = state == THREAD_PARKED;
    if (state == THREAD_STILL) SEQ_ADD(t->world->still_threads, 1);
  }
  announce(c, c->state = state);
}

// An active thread whose world is claimed for `least` or more.
static thread *thread_asked_to_stop(const carrier *c, claim_purpose least) {
  FOR_EACH_ACTIVE(t, c) {
    claim_purpose purpose = claim_read(&t->world->claim);
    if (purpose >= least && !(purpose == CLAIM_FORK && c->is_forking)) return t;
  }
  return NULL;
}

static void await_end_of_stop(const thread *t, claim_purpose least) {
  world *w = t->world;
  int64_t start = os_now(), waited = 0;
  int64_t spin = !world_has_core_to_spin_on(w) ? 0
                 : t->is_collector             ? BRIEF_SPIN_NS
                                               : PROGRAM_SPIN_NS;
  for (; PEEK(w->claim.purpose) >= least && waited < spin; waited = os_now() - start) {
    if (waited < BRIEF_SPIN_NS)
      os_relax();
    else
      os_yield();
  }
  claim_await_below(&w->claim, least);
}

static thread *dormant_thread(const carrier *c) {
  FOR_EACH_ACTIVE(t, c) {
    if (PEEK(t->is_dormant)) return t;
  }
  return NULL;
}

static void wake_under_claim(thread *t) {
  claim_take(&t->world->claim);
  thread_wake(t);
  claim_release(&t->world->claim);
}

// A pause that has ended may have made a thread dormant, so that is asked last.
static void start_running(carrier *c, claim_purpose least) {
  for (;;) {
    announce(c, THREAD_RUNNING);
    const thread *asked = thread_asked_to_stop(c, least);
    thread *dormant = asked ? NULL : dormant_thread(c);
    if (!asked && !dormant) break;
    announce(c, c->state);
    if (asked) await_end_of_stop(asked, least);
    if (dormant) wake_under_claim(dormant);
  }
  c->state = THREAD_RUNNING;
}

bool carrier_park(carrier *c) {
  if (c->state != THREAD_RUNNING) return false;
  stop_running(c, THREAD_PARKED);
  return true;
}

void carrier_resume(carrier *c) {
  start_running(c, CLAIM_MOVE);
  FOR_EACH_ACTIVE(t, c) {
    if (t->heap->front->thread_resumes) t->heap->front->thread_resumes(t);
    // Only now, since a marker may have been reading its frames.
    t->fast.is_parked = t->frames_are_void = false;
    thread_arm(t);
  }
}

void carrier_hold_still(carrier *c) {
  if (c->state == THREAD_RUNNING) stop_running(c, THREAD_STILL);
}

// A pause that has been asked for cannot have begun. `may_run` stays zero, so it will be polled
// for.
void carrier_move_on(carrier *c) {
  if (c->state != THREAD_STILL) return;
  start_running(c, CLAIM_READ);
  FOR_EACH_ACTIVE(t, c) {
    SEQ_ADD(t->world->still_threads, UINT32_MAX);
    bell_ring(&t->world->arrivals);
  }
}

void thread_arm(thread *t) {
  if (t->world->always_polls || t->owes_pacing) return;
  SEQ_STORE(t->fast.may_run, UINTPTR_MAX);
  if (thread_asked_to_stop(t->carrier, CLAIM_MOVE) || fork_is_under_way()) POKE(t->fast.may_run, 0);
}

void thread_poll(thread *t) {
  if (UNLIKELY(t->blocking)) die("a safepoint was reached inside a blocking region");
  carrier *c = t->carrier;
  if (c->state == THREAD_RUNNING && !thread_asked_to_stop(c, CLAIM_MOVE)) return;
  carrier_park(c);
  carrier_resume(c);
}

// ---- Lists. They are linked both ways, since a scheduler may leave thousands on one carrier.

static void link_thread(carrier *c, thread *t) {
  t->link = t->blocking ? &c->blocked : &c->active;
  t->sibling = *t->link;
  if (t->sibling) t->sibling->link = &t->sibling;
  POKE(*t->link, t);
}

static void unlink_thread(thread *t) {
  POKE(*t->link, t->sibling);
  if (t->sibling) t->sibling->link = t->link;
}

void carrier_add(carrier *c, thread *t) {
  POKE(t->carrier, c);
  t->os_id = carrier_os_id(c);
  spin_lock(&c->lock);
  link_thread(c, t);
  spin_unlock(&c->lock);
}

void carrier_remove(thread *t) {
  spin_lock(&t->carrier->lock);
  unlink_thread(t);
  spin_unlock(&t->carrier->lock);
}

bool carrier_take_away(thread *t, const char *call) {
  carrier *c = t->carrier;
  if (!c) return true;
  spin_lock(&c->lock);
  // A callback that has borrowed it may be in a region of its own, and will want it back.
  bool is_blocked = PEEK(t->blocking) && (!t->recalls || c == carrier_current());
  if (!is_blocked && !t->recalls)
    die("%s was called with another thread's ebb_thread, outside a blocking region", call);
  if (is_blocked) {
    unlink_thread(t);
    POKE(t->carrier, NULL);
  }
  spin_unlock(&c->lock);
  return is_blocked;
}

static void relink_thread(carrier *c, thread *t, unsigned blocking) {
  unlink_thread(t);
  POKE(t->blocking, blocking);
  link_thread(c, t);
}

void carrier_set_blocking(thread *t, unsigned blocking) {
  carrier *c = t->carrier;
  spin_lock(&c->lock);
  relink_thread(c, t, blocking);
  spin_unlock(&c->lock);
}

static thread *first_of_heap(thread *t, const ebb_heap *h) {
  while (t && t->heap != h) t = t->sibling;
  return t;
}

thread *carrier_find_active(const carrier *c, const ebb_heap *h) {
  return first_of_heap(c->active, h);
}

thread *carrier_find(carrier *c, const ebb_heap *h) {
  thread *t = first_of_heap(c->active, h);
  if (t) return t;
  spin_lock(&c->lock);
  t = first_of_heap(c->blocked, h);
  spin_unlock(&c->lock);
  return t;
}

thread *carrier_recall(carrier *c, const ebb_heap *h, unsigned *blocking) {
  thread *t = first_of_heap(c->active, h);
  *blocking = 0;
  if (t) return t;
  spin_lock(&c->lock);
  if ((t = first_of_heap(c->blocked, h))) {
    *blocking = t->blocking;
    t->recalls++;
    relink_thread(c, t, 0);
  }
  spin_unlock(&c->lock);
  return t;
}

void carrier_give_back(thread *t, unsigned blocking) {
  carrier *c = t->carrier;
  spin_lock(&c->lock);
  t->recalls--;
  relink_thread(c, t, blocking);
  spin_unlock(&c->lock);
}

void carrier_recall_all(carrier *c) {
  spin_lock(&c->lock);
  while (c->blocked) relink_thread(c, c->blocked, 0);
  spin_unlock(&c->lock);
}

bool carrier_has(carrier *c, const thread *t) {
  bool has = false;
  spin_lock(&c->lock);
  FOR_EACH_ACTIVE(own, c) has |= own == t;
  for (const thread *own = c->blocked; own && !has; own = own->sibling) has = own == t;
  spin_unlock(&c->lock);
  return has;
}
