// An OS thread that ends while it is attached, by returning, by pthread_exit or by cancellation.
//
// Invariant: no pause reads or writes a root frame that has died. Those of a running thread are not
// read until it parks, and by then they are void. Those of a parked one are made void before its
// stack is unwound, and what they held is pinned, since cleanup handlers may still use it.
//
// ebb's key is made when the library is loaded, so its destructor comes before most of the host's.
// The first call only parks the thread, so that a later destructor may still attach or detach. The
// second call detaches it.
#include "api/api.h"

enum { EXIT_ROUNDS = 2 };

static pthread_key_t exit_key;

// ---- Before the stack is unwound

typedef struct {
  ebb_visitor visitor;
  thread *thread;
} frame_pinner;

static word pin_for_handlers(ebb_visitor *v, word *slot) {
  thread *t = ((frame_pinner *)v)->thread;
  word object = object_in(v->space, *slot);
  if (object && word_list_reserve(&t->last_pins, 1) && pin_add(t, object))
    t->last_pins.items[t->last_pins.count++] = object;
  return object;
}

static void forget_frames(thread *t) {
  t->fast.roots = t->home_roots = NULL;
  t->shadow_stack = NULL;
  t->frames_are_void = true;
}

static thread *first_with_frames(thread *t) {
  while (t && (t->frames_are_void || !thread_has_frames(t))) t = t->sibling;
  return t;
}

// Another carrier may take a blocked one away and free it, so its world is read under the lock.
static thread *parked_thread_with_frames(carrier *c, world **w) {
  spin_lock(&c->lock);
  thread *t = first_with_frames(c->blocked);
  if (!t && c->state == THREAD_PARKED) t = first_with_frames(c->active);
  if (t) *w = t->world;
  spin_unlock(&c->lock);
  return t;
}

static void before_unwinding(void *own_carrier) {
  carrier *c = own_carrier;
  world *w = NULL;
  c->awaits_unwinding = false;
  carrier_hold_still(c);
  for (thread *t; (t = parked_thread_with_frames(c, &w));) {
    claim *world_claim = &w->claim;
    claim_take(world_claim);
    if (carrier_has(c, t)) {
      frame_pinner pinner = {{.space = t->space, .slot = pin_for_handlers}, t};
      thread_visit_frames(t, &pinner.visitor);
      forget_frames(t);
    }
    claim_release(world_claim);
  }
  carrier_move_on(c);
}

void exit_unwatch_for_unwinding(carrier *c) {
  if (c->awaits_unwinding) os_unwind_notice_stop(c->notice);
  c->awaits_unwinding = false;
}

// Started anew each time, so that it comes before any cleanup handler that has been pushed since.
void exit_watch_for_unwinding(carrier *c) {
  bool is_needed = c->awaits_unwinding;
  FOR_EACH_ACTIVE(t, c) is_needed |= thread_has_frames(t);
  if (!is_needed || !c->notice) return;
  exit_unwatch_for_unwinding(c);
  os_unwind_notice_start(c->notice, before_unwinding, c);
  c->awaits_unwinding = true;
}

// ---- After it

static void forget_stacks(thread *t) {
  forget_frames(t);
  thread_forget_callbacks(t);
  t->coroutine = 0;
  t->stack.view = (stack_view){0};
  t->checks_calls = true;
}

static void park_for_good(carrier *c) {
  exit_unwatch_for_unwinding(c);
  if (c->state == THREAD_RUNNING) FOR_EACH_ACTIVE(t, c) forget_stacks(t);
  carrier_park(c);
  carrier_recall_all(c);
  FOR_EACH_ACTIVE(t, c) {
    claim_take(&t->world->claim);
    forget_stacks(t);
    claim_release(&t->world->claim);
  }
}

static void on_thread_exit(void *own_carrier) {
  carrier *c = own_carrier;
  park_for_good(c);
  if (++c->exit_rounds < EXIT_ROUNDS && c->active && pthread_setspecific(exit_key, c) == 0) return;
  c->exit_rounds = EXIT_ROUNDS;
  while (c->active) {
    ebb_heap *h = c->active->heap;
    bool was_in_finalizer = c->active->helper;
    thread_leave(c->active);
    if (was_in_finalizer) finalizer_thread_replace(h);
  }
  exit_unwatch_if_unused(c);
}

bool exit_has_detached(const thread *t) {
  carrier *c = carrier_current();
  return c->exit_rounds == EXIT_ROUNDS && !carrier_has(c, t);
}

// ---- The key

bool exit_watch(carrier *c) {
  if (pthread_setspecific(exit_key, c) != 0) return false;
  return c->notice || (c->notice = os_unwind_notice_new());
}

// So that the thread runs no code of ebb's when it ends, and the library may be unloaded.
void exit_unwatch_if_unused(carrier *c) {
  if (c->active) return;
  spin_lock(&c->lock);  // Whoever took the last one away must be done with this thread's memory.
  bool has_blocked = c->blocked;
  spin_unlock(&c->lock);
  if (has_blocked) return;
  exit_unwatch_for_unwinding(c);
  free(c->notice);
  c->notice = NULL;
  if (pthread_getspecific(exit_key)) pthread_setspecific(exit_key, NULL);
}

bool exit_key_create(void) { return pthread_key_create(&exit_key, on_thread_exit) == 0; }
void exit_key_delete(void) { pthread_key_delete(exit_key); }
