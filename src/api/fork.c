// fork. It is no safepoint, so nothing may move: the forking thread is held still, and every other
// thread of every heap is parked, which leaves no lock held and no step half done. The child
// takes over the lost threads' buffers, and starts its own helpers when it needs them.
#include "api/api.h"

static void before_fork(void) {
  registry *r = registry_get();
  carrier_hold_still(carrier_current());
  pthread_mutex_lock(&r->mutex);
  for (world *w = r->first; w; w = w->next) {
    pthread_mutex_lock(&w->mutex);
    world_stop(w, EBB_FOREVER);
  }
}

static void after_fork(void) {
  registry *r = registry_get();
  carrier_move_on(carrier_current());
  for (world *w = r->first; w; w = w->next) {
    world_resume(w);
    pthread_mutex_unlock(&w->mutex);
  }
  pthread_mutex_unlock(&r->mutex);
}

static void drop_lost_threads(ebb_heap *h) {
  world *w = &h->world;
  for (thread *t = w->threads; t; t = t->next) {
    if (t->carrier == carrier_current()) t->os_id = os_thread_id();
    if (t->carrier != carrier_current() && t->parked) entry_free(&h->lifetime, t->parked);
  }
  w->held_still = w->sleepers = 0;
  h->has_finalizer_thread = false;
  for (thread *t = w->threads, *next; t; t = next) {
    next = t->next;
    if (t->carrier == carrier_current()) {
      w->held_still += t->is_held_still;
      h->has_finalizer_thread |= t->runs_finalizers;
    } else {
      monitors_release_all(t);
      world_drop(t);
    }
  }
  recorder_after_fork(h);
  h->worker_count = h->sleeping_workers = 0;
  h->tried_workers = h->is_dozing = h->wants_warm_pages = false;
  h->finalizer_is_busy &= h->has_finalizer_thread;
}

static void after_fork_in_child(void) {
  for (world *w = registry_get()->first; w; w = w->next) drop_lost_threads(heap_of_world(w));
  after_fork();
}

bool fork_handlers_install(void) {
  return pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}
