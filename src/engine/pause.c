// Stopping the world, and counting what that cost the program.
#include "engine/heap.h"

#include <stdio.h>

static void store_max(uint64_t *most, uint64_t value) {
  for (uint64_t seen = PEEK(*most); seen < value && !SEQ_CAS(*most, seen, value);) {
  }
}

void count_hold_up(ebb_heap *h, delay_cause why, int64_t ns, size_t new_ns) {
  COUNT(h->stats.pause_count, 1);
  COUNT(h->stats.pause_total_ns, new_ns);
  COUNT(h->stats.pauses_over_goal, ns > PEEK(h->pause_goal));
  store_max(&h->stats.pause_max_ns, (uint64_t)ns);
  if (why != DELAY_BY_PAUSE) h->observer->delayed(h, why, ns);
}

void count_delay(ebb_heap *h, delay_cause why, int64_t ns) {
  count_hold_up(h, why, ns, (size_t)ns);
}

void count_delay_around_pauses(ebb_heap *h, delay_cause why, int64_t ns, uint64_t total_before) {
  count_hold_up(h, why, ns, size_less((size_t)ns, PEEK(h->stats.pause_total_ns) - total_before));
}

void blame_type(ebb_heap *h, const char *name, int64_t now) {
  spin_lock(&h->slow_type.lock);
  h->slow_type.blamed_at = now;
  (void)snprintf(h->slow_type.name, sizeof h->slow_type.name, "%s", name);
  spin_unlock(&h->slow_type.lock);
}

type_blame type_blamed_since(ebb_heap *h, int64_t start) {
  type_blame blamed = {0};
  spin_lock(&h->slow_type.lock);
  if (h->slow_type.blamed_at > start) memcpy(blamed.name, h->slow_type.name, sizeof blamed.name);
  spin_unlock(&h->slow_type.lock);
  return blamed;
}

static void give_way(pause_record *p, int64_t patience) {
  ebb_heap *h = p->owner->heap;
  world *w = &h->world;
  bool has_asked = claim_read(&w->claim) == CLAIM_MOVE;
  claim_set(&w->claim, CLAIM_LOCK);
  // Those who did stop were delayed for nothing.
  if (has_asked && PEEK(w->program_threads) > 1) count_delay(h, DELAY_IN_VAIN, os_now() - p->start);
  claim_release(&w->claim);
  world_await_turn(w, CLAIM_MOVE, patience);
  carrier_resume(p->owner->carrier);
}

static bool try_to_pause(pause_record *p, thread *t, pause_cause cause, int64_t patience,
                         bool can_wait) {
  ebb_heap *h = t->heap;
  if (t->blocking) die("a collection was asked for inside a blocking region");
  if (t->carrier != carrier_current())
    die("a collection was asked for with another thread's ebb_thread");
  t->carrier->stop_was_jammed = false;
  if (!claim_try(&h->world.claim)) {
    // Behind another pause, polling is the quicker way to wait.
    if (claim_read(&h->world.claim) != CLAIM_MOVE) {
      carrier_park(t->carrier);
      claim_await_below(&h->world.claim, CLAIM_LOCK);
    }
    thread_poll(t);
    return false;
  }
  *p = (pause_record){.owner = t, .cause = cause, .start = os_now()};
  carrier_park(t->carrier);
  if (!(can_wait ? world_stop_if_convenient(&h->world)
                 : world_stop(&h->world, CLAIM_MOVE, patience))) {
    give_way(p, patience);
    return false;
  }
  p->cancellation = os_forbid_cancellation();  // Destructors and root callbacks will run.
  p->stopped = os_now();
  FOR_EACH_AWAKE(other, &h->world) thread_hand_in(other);
  h->pause_number++;
  p->phase_before = h->space.phase;
  p->bytes_before = space_occupied(&h->space);
  return true;
}

bool pause_try_begin(pause_record *p, thread *t, pause_cause cause, int64_t patience) {
  return try_to_pause(p, t, cause, patience, false);
}

bool pause_try_begin_if_convenient(pause_record *p, thread *t, pause_cause cause) {
  return try_to_pause(p, t, cause, EBB_FOREVER, true);
}

bool pause_begin(pause_record *p, thread *t, pause_cause cause) {
  while (!pause_try_begin(p, t, cause, EBB_FOREVER))
    if (stop_was_jammed()) return false;
  return true;
}

void pause_release(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  thread_hand_in(p->owner);
  if (h->space.young_phase != YOUNG_IDLE || h->space.phase != p->phase_before || full_is_running(h))
    workers_wake(h);
  p->bytes_after = space_occupied(&h->space);
  p->end = os_now();
  if (p->cause != CAUSE_INSPECTION) count_delay(h, DELAY_BY_PAUSE, p->end - p->start);
  claim_set(&h->world.claim, CLAIM_LOCK);
  h->observer->paused(p);
  claim_release(&h->world.claim);
  os_restore_cancellation(&p->cancellation);
  carrier_resume(p->owner->carrier);
}
