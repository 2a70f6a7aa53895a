// Threads joining a world, leaving it, and changing carriers. Each of these is done under the
// world's claim, so a stopper sees a list that holds still, and no pause is going on.
#include "mutator/thread.h"

void world_init(world *w, space *s, const ebb_options *options) {
  w->space = s;
  w->is_conservative = options->stacks == EBB_STACKS_CONSERVATIVE;
  w->always_polls = options->stress;
  w->checks_calls = options->stress || options->verify == EBB_ON;
  w->cores = os_core_count();
}

void world_destroy(world *w) {
  free(w->ranges);
  free(w->callbacks.items);
  free(w->open.items);
}

// The calling OS thread's. False if the thread needs those bounds and cannot have them.
static bool find_stack(const thread *t, word *low, word *high) {
  *low = *high = 0;
  if (t->is_collector || !world_views_stacks(t->world)) return true;
  return os_stack_bounds(low, high) || !t->world->is_conservative;
}

bool world_join(thread *t) {
  world_check_whole(t->world);
  if (!find_stack(t, &t->stack_low, &t->stack_high)) return false;
  world *w = t->world;
  space *s = w->space;
  t->space = s;
  t->checks_calls = w->checks_calls;
  t->fast.base = s->base;
  t->fast.heap_bytes = s->word_count * WORD_BYTES;
  carrier *c = carrier_current();
  carrier_park(c);
  claim_take(&w->claim);
  carrier_add(c, t);
  barrier_configure(t);
  t->next = w->threads;
  w->threads = t;
  COUNT(w->program_threads, !t->is_collector);
  claim_release(&w->claim);
  carrier_resume(c);
  return true;
}

void thread_hand_in(thread *t) {
  chunk_pool *pool = &t->space->pool;
  shade_overwritten(t);
  stack_publish(pool, &t->changing, &t->world->changing);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    stack_publish(pool, &t->gray[kind], &t->world->gray[kind]);
}

void thread_forget_callbacks(thread *t) {
  for (callback_record *outer; t->callbacks; t->callbacks = outer) {
    outer = t->callbacks->outer;
    free(t->callbacks);
  }
}

void world_drop(thread *t) {
  world *w = t->world;
  buffers_retire(t);
  thread_hand_in(t);
  thread **link = &w->threads;
  while (*link != t) link = &(*link)->next;
  *link = t->next;
  COUNT(w->program_threads, t->is_collector ? 0 : UINT32_MAX);
  thread_forget_callbacks(t);
  free(t->monitors.items);
  free(t->last_pins.items);
  POKE(t->fast.is_parked, false);  // For a block with roots that outlives the last ebb_detach.
  free(t);
}

void thread_move_to(thread *t, carrier *to, const char *call) {
  claim *world_claim = &t->world->claim;
  word low = 0, high = 0;
  if (to && !find_stack(t, &low, &high))
    die("stacks=conservative, but pthread_getattr_np cannot find this thread's stack");
  // Its old carrier may be using it for a callback.
  for (unsigned attempt = 0;; os_back_off(attempt++)) {
    claim_take(world_claim);
    if (carrier_take_away(t, call)) break;
    claim_release(world_claim);
  }
  if (!to) {
    // The OS thread may now end, and its stack with it.
    stack_view *own = t->coroutine ? &t->home.view : &t->stack.view;
    own->high = own->low + own->copied * WORD_BYTES;
    own->side_stack = NULL;
  } else {
    t->stack_low = low;
    t->stack_high = high;
    carrier_add(to, t);
  }
  claim_release(world_claim);
}
