// Attaching, blocking and polling.
#include "api/api.h"

static pthread_key_t exit_key;

// A parked thread's roots are not its own to change.
static void forget_frames_if_running(carrier *c) {
  for (thread *t = c->threads; t; t = t->sibling) {
    t->blocking = 0;
    if (!PEEK(t->is_running)) continue;
    t->fast.roots = t->home_roots = NULL;
    t->shadow_stack = NULL;
    t->coroutine = t->stack_high = 0;
    t->stack.view = (stack_view){0};
  }
}

// Its frames are gone, so they must not be scanned while it waits to leave each heap.
static void detach_at_exit(void *own_carrier) {
  carrier *c = own_carrier;
  forget_frames_if_running(c);
  carrier_resume(c);
  forget_frames_if_running(c);
  while (c->threads) thread_end(c->threads);
}

bool threads_prepare(void) { return pthread_key_create(&exit_key, detach_at_exit) == 0; }

ebb_thread *ebb_current(ebb_heap *h) {
  carrier *c = carrier_current();
  spin_lock(&c->lock);  // Another OS thread may be taking over a blocked one.
  thread *t = c->threads;
  while (t && t->heap != h) t = t->sibling;
  spin_unlock(&c->lock);
  return t ? &t->fast : NULL;
}

ebb_heap *ebb_heap_of(const ebb_thread *t) { return ((const thread *)t)->heap; }

static bool suspend_region(thread *t) {
  suspended_region *region = malloc(sizeof *region);
  if (!region) return false;
  *region = (suspended_region){t->suspended, t->blocking, t->attachments, t->stack};
  t->blocking = 0;
  carrier_resume(t->carrier);
  t->suspended = region;
  return true;
}

// The frames that hold the region's registers are about to return, so its own view comes back.
static void resume_region(thread *t) {
  suspended_region *region = t->suspended;
  word high = t->stack_high;
  t->suspended = region->outer;
  t->stack = region->stack;
  t->stack_high = 0;  // Keeps parking from taking a new view.
  t->blocking = region->blocking;
  carrier_park(t->carrier);
  t->stack_high = high;
  free(region);
}

ebb_thread *ebb_attach(ebb_heap *h) {
  if (!h) {
    fail(EBB_EINVAL, "ebb_attach: the heap is NULL");
    return NULL;
  }
  thread *t = thread_of(ebb_current(h));
  bool is_attached = t && (!t->blocking || suspend_region(t));
  if (!t && pthread_setspecific(exit_key, carrier_current()) == 0 && (t = thread_new(h))) {
    is_attached = world_join(t);
    if (!is_attached) free(t);
  }
  if (!is_attached) {
    fail(EBB_ENOMEM, "ebb_attach: no memory for a thread, or for finding its stack");
    return NULL;
  }
  t->attachments++;
  return &t->fast;
}

void thread_end(thread *t) {
  t->blocking = 0;
  carrier_resume(t->carrier);
  monitors_release_all(t);
  world_leave(t);
}

void ebb_detach(ebb_thread *self) {
  thread *t = thread_of(self);
  if (!t) return;
  if (t->carrier != carrier_current() && !t->blocking)
    die("ebb_detach was called with another thread's ebb_thread");
  if (t->carrier != carrier_current()) thread_migrate(t);
  if (--t->attachments == 0)
    thread_end(t);
  else if (t->suspended && t->suspended->attachments == t->attachments)
    resume_region(t);
}

static void stress(thread *t) {
  if (++t->safepoints < t->heap->options.stress) return;
  t->safepoints = 0;
  pause_record p;
  pause_begin(&p, t, CAUSE_STRESS);
  if (t->heap->is_held)
    young_collect(&p);
  else
    collect_and_compact(&p, false);
  pause_end(&p);
}

void safepoint(thread *t) {
  if (UNLIKELY(t->world->checks_calls) && t->carrier != carrier_current())
    die("a safepoint was reached with another thread's ebb_thread");
  thread_poll(t);
  if (UNLIKELY(t->world->always_polls)) stress(t);
  if (UNLIKELY(t->owes_pacing)) pace(t, 0);
}

void ebb_safepoint_slow(ebb_thread *t) {
  safepoint(thread_of(t));
  thread_arm(thread_of(t));
}

void ebb_blocking_enter(ebb_thread *self) {
  thread *t = thread_of(self);
  if (UNLIKELY(t->world->always_polls) && !t->blocking) safepoint(t);
  if (t->blocking++ == 0) carrier_park(t->carrier);
}

void ebb_blocking_leave(ebb_thread *self) {
  thread *t = thread_of(self);
  if (UNLIKELY(!t->blocking)) die("ebb_blocking_leave was called outside a blocking region");
  if (t->blocking > 1) {
    t->blocking--;
    return;
  }
  if (UNLIKELY(t->carrier != carrier_current())) {
    pthread_setspecific(exit_key, carrier_current());
    thread_migrate(t);
  }
  t->blocking = 0;
  workers_note_activity(t->heap);
  carrier_resume(t->carrier);
}
