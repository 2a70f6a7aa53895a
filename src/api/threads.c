// Attaching and blocking.
//
// A blocking region belongs to one thread, but parks its whole carrier. Whatever sets the carrier
// running inside one is a callback, which parks it again when it ends.
#include "runtime/runtime.h"

ebb_thread *ebb_current(ebb_heap *h) {
  thread *t = h ? carrier_find(carrier_current(), h) : NULL;
  return t ? &t->fast : NULL;
}

ebb_heap *ebb_heap_of(const ebb_thread *t) { return ((const thread *)t)->heap; }

static region_state regions_now(const carrier *c, bool was_running) {
  return (region_state){!was_running && (c->active || PEEK(c->blocked)), c->regions, c->region};
}

// ---- Callbacks

static callback_record *callback_new(const carrier *c, const ebb_heap *h) {
  size_t views = heap_views_stacks(h);
  FOR_EACH_ACTIVE(t, c) views += stacks_of(t)->high != 0;
  return malloc(sizeof(callback_record) + views * sizeof(saved_view));
}

// The carrier is parked, and the threads that it is about to run are active.
static void callback_begin(callback_record *callback, const carrier *c, region_state regions) {
  *callback = (callback_record){.regions = regions};
  FOR_EACH_ACTIVE(t, c) {
    if (stacks_of(t)->high)
      callback->views[callback->view_count++] = (saved_view){t, stacks_of(t)->parked};
  }
}

// The frames that hold the region's registers are about to return, so its own views come back.
static void restore_views(const callback_record *callback, const carrier *c, const thread *only) {
  FOR_EACH_ACTIVE(t, c) {
    for (size_t i = 0; i < callback->view_count && (!only || t == only); i++) {
      if (callback->views[i].thread != t) continue;
      stacks_of(t)->parked = callback->views[i].stack;
      stacks_of(t)->keeps_view = true;
    }
  }
}

static void callback_end(thread *t) {
  carrier *c = t->carrier;
  callback_record *callback = mutator_of(t)->callbacks;
  mutator_of(t)->callbacks = callback->outer;
  // Another heap's region may have been left meanwhile.
  bool parks =
      callback->regions.is_inside && (callback->blocking || callback->regions.count == c->regions);
  if (parks) c->region = callback->regions.last;
  if (parks || callback->blocking) {
    if (c->state == THREAD_RUNNING) restore_views(callback, c, parks ? NULL : t);
    // A notice that is started here would be lost if libc, which may have called back, has one too.
    if (!c->awaits_unwinding) watch_for_unwinding(c);
    bool was_running = carrier_park(c);
    if (callback->blocking) carrier_give_back(t, callback->blocking);
    move_notice_to_frames(c);
    if (was_running && !parks) carrier_resume(c);
  }
  free(callback);
}

// ---- Attaching

// The carrier is parked, and is left so on failure.
static thread *attach_and_resume(carrier *c, ebb_heap *h, region_state regions) {
  callback_record *callback = NULL;
  if ((regions.is_inside || PEEK(c->blocked)) && !(callback = callback_new(c, h))) return NULL;
  unsigned blocking = 0;
  thread *t = carrier_recall(c, h, &blocking);
  if (callback) callback_begin(callback, c, regions);
  if (t) {
    carrier_resume(c);
  } else if (!exit_watch(c) || !(t = thread_new(h)) || !world_join(t)) {
    free(t);
    free(callback);
    return NULL;
  } else {
    mutator_of(t)->regions_before = regions;
  }
  if (callback) {
    callback->outer = mutator_of(t)->callbacks;
    callback->blocking = blocking;
    callback->attachments = t->attachments;
    mutator_of(t)->callbacks = callback;
  }
  return t;
}

ebb_thread *ebb_attach(ebb_heap *h) {
  if (!h) {
    fail(EBB_EINVAL, "ebb_attach: the heap is NULL");
    return NULL;
  }
  carrier *c = carrier_current();
  thread *t = c->state == THREAD_RUNNING ? carrier_find_active(c, h) : NULL;
  if (!t) {
    bool was_running = carrier_park(c);
    t = attach_and_resume(c, h, regions_now(c, was_running));
    if (!t && was_running) carrier_resume(c);
  }
  if (!t) {
    exit_unwatch_if_unused(c);
    fail(EBB_ENOMEM, "ebb_attach: no memory for a thread, or for finding its stack");
    return NULL;
  }
  t->attachments++;
  return &t->fast;
}

// The caller is parked and `t` is blocked. `to` is the caller's carrier, or NULL for none.
static void thread_move_to(thread *t, carrier *to, const char *call) {
  claim *world_claim = &t->world->claim;
  thread_stacks *stacks = stacks_of(t);
  word low = 0, high = 0;
  if (to && !thread_find_stack(t, &low, &high))
    die("stacks=conservative, but the system cannot find this thread's stack");
  // Its old carrier may be using it for a callback.
  for (unsigned attempt = 0;; os_back_off(attempt++)) {
    claim_take(world_claim);
    if (carrier_take_away(t, call)) break;
    claim_release(world_claim);
  }
  if (!to) {
    sleeper_settle(t);  // The OS thread may now end, and its stack with it.
    stack_view *own = stacks->coroutine ? &stacks->home.view : &stacks->parked.view;
    own->high = own->low + own->copied * WORD_BYTES;
    own->side_stack = NULL;
  } else {
    stacks->low = low;
    stacks->high = high;
    carrier_add(to, t);
  }
  claim_release(world_claim);
}

// Brings a blocked thread to the calling OS thread, if it is elsewhere.
static carrier *adopt(thread *t, const char *call) {
  carrier *c = carrier_current();
  if (LIKELY(PEEK(t->carrier) == c)) return c;
  bool was_running = carrier_park(c);
  region_state regions = regions_now(c, was_running);
  exit_watch(c);
  thread_move_to(t, c, call);
  mutator_of(t)->regions_before = regions;
  if (was_running) carrier_resume(c);
  return c;
}

void ebb_detach(ebb_thread *self) {
  thread *t = thread_of(self);
  if (!t || exit_has_detached(t)) return;
  carrier *c = adopt(t, __func__);
  if (t->helper && t->attachments == 1)
    die("ebb_detach was called by a finalizer that had not called ebb_attach");
  bool is_last = --t->attachments == 0;  // Once it is blocked again, another may be running it.
  if (is_last && thread_is_running(t)) t->frames_are_void = true;
  if (mutator_of(t)->callbacks && mutator_of(t)->callbacks->attachments == t->attachments)
    callback_end(t);
  if (is_last) thread_leave(t);
  exit_unwatch_if_unused(c);
}

// ---- Blocking regions

void ebb_blocking_enter(ebb_thread *self) {
  thread *t = thread_of(self);
  if (t->blocking) {
    POKE(t->blocking, t->blocking + 1);
    return;
  }
  carrier *c = t->carrier;
  if (UNLIKELY(t->world->always_polls) && c->state == THREAD_RUNNING) safepoint(t);
  watch_for_unwinding(c);
  carrier_park(c);
  c->region = t;
  c->regions++;
  carrier_set_blocking(t, 1);
}

static void end_region(carrier *c) {
  c->regions--;
  if (!PEEK(c->blocked)) unwatch_for_unwinding(c);
  carrier_resume(c);
}

void ebb_blocking_leave(ebb_thread *self) {
  thread *t = thread_of(self);
  carrier *c = adopt(t, __func__);
  // By the time of the host's key destructors, the region has been ended for it.
  if (UNLIKELY(!t->blocking) && !c->exit_rounds)
    die("ebb_blocking_leave was called outside a blocking region");
  if (t->blocking > 1) {
    POKE(t->blocking, t->blocking - 1);
    return;
  }
  carrier_park(c);
  carrier_set_blocking(t, 0);
  end_region(c);
  workers_note_activity(t);
}

void ebb_hand_off(ebb_thread *self) {
  thread *t = thread_of(self);
  carrier *c = carrier_current();
  if (t->carrier != c) die("ebb_hand_off was called with another thread's ebb_thread");
  if (!t->blocking) die("ebb_hand_off was called outside a blocking region");
  region_state before = mutator_of(t)->regions_before;
  if (!t->recalls) thread_forget_callbacks(t);
  carrier_park(c);
  move_notice_off_frames(c);
  thread_move_to(t, NULL, __func__);
  move_notice_to_frames(c);
  if (before.is_inside && PEEK(c->blocked)) {
    c->regions = before.count;
    c->region = before.last;
  } else {
    end_region(c);
  }
  exit_unwatch_if_unused(c);
}
