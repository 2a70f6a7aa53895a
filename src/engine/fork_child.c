// The child of a fork, which has only the thread that forked. forking.c has stopped the others;
// here they are dropped, and their unfinished work is taken over. Helpers start again on demand.
//
// Invariant: the child never uses a heap that a lost thread was halfway through changing. Such a
// heap is torn, and any use of it aborts with the reason. The child may still exec.
#include "engine/heap.h"

void world_check_whole(const world *w) {
  if (UNLIKELY(w->is_torn))
    die("this process was forked while another thread was changing the heap, so it cannot use it. "
        "That thread could not be stopped, because it held or wanted a lock that a fork handler "
        "takes. Load ebb before that handler is registered, and take no such lock in a destructor");
}

// Only a fork that could not stop every thread need ask.
static bool was_being_changed(const ebb_heap *h) {
  const world *w = &h->world;
  if ((w->claim.purpose != CLAIM_NONE && w->claim.purpose != CLAIM_FORK) || h->space.lock.held ||
      h->entries.lock.held)
    return true;
  for (const thread *t = w->threads; t; t = t->next)
    if (thread_is_lost(t) && t->state == THREAD_RUNNING && t->busy) return true;
  return false;
}

static void mark_torn(world *w) {
  w->is_torn = true;
  w->threads = NULL;  // A later fork has nobody to stop.
}

static void drop_lost_threads(ebb_heap *h) {
  blocks_end_warming(&h->space);
  if (h->front->after_fork) h->front->after_fork(h);
  for (thread *t = h->world.threads, *next; t; t = next) {
    next = t->next;
    if (thread_is_lost(t)) thread_drop(t);
  }
  workers_init(h);
}

static void renew_own_threads(thread *first) {
  for (thread *t = first; t; t = t->sibling) {
    t->os_id = carrier_os_id(t->carrier);
    t->checks_calls |= t->world->is_torn;
  }
}

void fork_end_in_child(void) {
  registry *r = registry_get();
  carrier *c = carrier_current();
  bool is_whole = c->fork_is_whole && r->forker == c->os_id;
  *r = (registry){.first = r->first};
  c->lock = (spinlock){0};
  c->os_id = 0;
  c->is_forking = false;
  for (world *w = r->first; w; w = w->next) {
    ebb_heap *h = heap_of_world(w);
    if (!is_whole && was_being_changed(h)) mark_torn(w);
    w->claim = (claim){0};
    w->still_threads = w->long_workers = w->fork_waits = 0;
    h->slow_type.lock = (spinlock){0};
    h->entries.lock = (spinlock){0};  // ebb_interrupt takes it from any thread.
    if (!w->is_torn) drop_lost_threads(h);
    h->observer->after_fork(h);
  }
  renew_own_threads(c->active);
  renew_own_threads(c->blocked);
}
