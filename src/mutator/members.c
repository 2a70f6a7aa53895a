// Who belongs to what: threads to a world and to an OS thread, and worlds to the process.
// A thread is parked whenever it waits for one of these lists.
#include "mutator/thread.h"

void world_init(world *w, space *s, const ebb_options *options) {
  w->space = s;
  w->is_conservative = options->stacks == EBB_STACKS_CONSERVATIVE;
  w->always_polls = options->stress;
  w->checks_calls = options->stress || options->verify == EBB_ON;
  w->cores = os_core_count();
  w->remembers = true;
  pthread_mutex_init(&w->mutex, NULL);
}

void world_destroy(world *w) {
  pthread_mutex_destroy(&w->mutex);
  free(w->ranges);
  free(w->callbacks.items);
  free(w->open.items);
}

// False if it needs its stack's bounds and cannot have them.
static bool find_stack(thread *t) {
  t->stack_low = t->stack_high = 0;
  if (t->is_collector || !(t->world->is_conservative || t->world->checks_calls)) return true;
  return os_stack_bounds(&t->stack_low, &t->stack_high) || !t->world->is_conservative;
}

static void carrier_add(carrier *c, thread *t) {
  t->carrier = c;
  t->os_id = os_thread_id();
  spin_lock(&c->lock);
  t->sibling = c->threads;
  c->threads = t;
  spin_unlock(&c->lock);
}

static void carrier_remove(thread *t) {
  spin_lock(&t->carrier->lock);
  thread **link = &t->carrier->threads;
  while (*link != t) link = &(*link)->sibling;
  *link = t->sibling;
  spin_unlock(&t->carrier->lock);
}

bool world_join(thread *t) {
  if (!find_stack(t)) return false;
  world *w = t->world;
  space *s = w->space;
  t->space = s;
  t->fast = (ebb_thread){.cursor = 1,
                         .base = s->base,
                         .page_mask = s->state_count - 1,
                         .page_states = s->states,
                         .heap_bytes = s->word_count * WORD_BYTES};
  carrier *c = carrier_current();
  carrier_park(c);
  carrier_add(c, t);
  pthread_mutex_lock(&w->mutex);
  barrier_configure(t);
  t->next = w->threads;
  w->threads = t;
  COUNT(w->program_threads, !t->is_collector);
  pthread_mutex_unlock(&w->mutex);
  carrier_resume(c);
  return true;
}

void thread_hand_in(thread *t) {
  chunk_pool *pool = &t->space->pool;
  buffer_retire(t);
  shade_overwritten(t);
  stack_publish(pool, &t->remembered, &t->world->remembered);
  stack_publish(pool, &t->changed, &t->world->changed);
  stack_publish(pool, &t->gray, &t->world->gray);
}

void world_drop(thread *t) {
  world *w = t->world;
  // Nobody will fill the rest of its page, and a program may attach for every callback.
  if (t->buffer.start) COUNT(w->nursery_bytes, -t->fast.cursor % PAGE_BYTES);
  thread_hand_in(t);
  thread **link = &w->threads;
  while (*link != t) link = &(*link)->next;
  *link = t->next;
  COUNT(w->program_threads, t->is_collector ? 0 : UINT32_MAX);
  for (suspended_region *r = t->suspended, *outer; r; r = outer) {
    outer = r->outer;
    free(r);
  }
  free(t->monitors.items);
  free(t);
}

void world_leave(thread *t) {
  world *w = t->world;
  carrier *c = t->carrier;
  carrier_park(c);
  pthread_mutex_lock(&w->mutex);
  carrier_remove(t);
  world_drop(t);
  pthread_mutex_unlock(&w->mutex);
  carrier_resume(c);
}

void thread_migrate(thread *t) {
  carrier_park(carrier_current());
  pthread_mutex_lock(&t->world->mutex);
  carrier_remove(t);
  if (!find_stack(t))
    die("stacks=conservative, but pthread_getattr_np cannot find this thread's stack");
  carrier_add(carrier_current(), t);
  pthread_mutex_unlock(&t->world->mutex);
}

registry *registry_get(void) {
  static registry heaps = {.mutex = PTHREAD_MUTEX_INITIALIZER};
  return &heaps;
}

void registry_change(world *w, bool adds) {
  registry *r = registry_get();
  carrier_hold_still(carrier_current());  // A fork may be waiting for this thread, with the mutex.
  pthread_mutex_lock(&r->mutex);
  spin_lock(&r->lock);
  world **link = &r->first;
  while (*link && *link != w) link = &(*link)->next;
  *link = adds ? w : w->next;
  spin_unlock(&r->lock);
  carrier_move_on(carrier_current());  // Before a fork can take this thread for parked.
  pthread_mutex_unlock(&r->mutex);
}

world *registry_find(word address, const world *except) {
  registry *r = registry_get();
  spin_lock(&r->lock);
  world *other = r->first;
  while (other && (other == except || !space_contains(other->space, address))) other = other->next;
  spin_unlock(&r->lock);
  return other;
}
