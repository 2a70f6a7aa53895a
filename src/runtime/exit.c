// An OS thread that ends while it is attached, by returning, by pthread_exit or by cancellation.
//
// ebb's key is made when the library is loaded, so its destructor comes before most of the host's.
// The first call only parks the thread, so that a later destructor may still attach or detach. The
// second call detaches it.
#include "runtime/runtime.h"

enum { EXIT_ROUNDS = 2 };

void thread_forget_callbacks(thread *t) {
  for (callback_record *outer; mutator_of(t)->callbacks; mutator_of(t)->callbacks = outer) {
    outer = mutator_of(t)->callbacks->outer;
    free(mutator_of(t)->callbacks);
  }
}

static void forget_stacks(thread *t) {
  sleeper_settle(t);  // Under musl this is the first that is known of its end.
  thread_forget_frames(t);
  thread_forget_callbacks(t);
  // Except under glibc, a thread that ends on a coroutine's stack stays there.
  word here = (word)__builtin_frame_address(0);
  if (stacks_of(t)->coroutine && (here < stacks_of(t)->low || here >= stacks_of(t)->high))
    stacks_of(t)->high = 0;
  stacks_of(t)->coroutine = 0;
  stacks_of(t)->parked.view = (stack_view){0};
  t->checks_calls = true;
}

static void stop_running_for_good(void *own_carrier) {
  carrier *c = own_carrier;
  unwatch_for_unwinding(c);
  if (c->state == THREAD_RUNNING) FOR_EACH_ACTIVE(t, c) forget_stacks(t);
  carrier_park(c);
}

static void park_for_good(carrier *c) {
  stop_running_for_good(c);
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
  if (++c->exit_rounds < EXIT_ROUNDS && c->active && os_exit_hook_set(c)) return;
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
  if (!os_exit_hook_set(c)) return false;
  return c->notice || (c->notice = os_unwind_notice_new());
}

// So that the thread runs no code of ebb's when it ends, and the library may be unloaded.
void exit_unwatch_if_unused(carrier *c) {
  if (c->active) return;
  spin_lock(&c->lock);  // Whoever took the last one away must be done with this thread's memory.
  bool has_blocked = c->blocked;
  spin_unlock(&c->lock);
  if (has_blocked) return;
  unwatch_for_unwinding(c);
  free(c->notice);
  c->notice = NULL;
  os_exit_hook_set(NULL);
}

static bool has_exit_key;

static void make_exit_key(void) {
  has_exit_key = os_exit_hook_create(on_thread_exit, stop_running_for_good);
}

bool exit_key_create(void) {
  static once first;
  run_once_only(&first, make_exit_key);
  return has_exit_key;
}

__attribute__((constructor(BEFORE_THE_HOST))) static void on_load(void) { exit_key_create(); }

// With a heap left, this is the process's exit, which other threads may still be running through.
__attribute__((destructor(BEFORE_THE_HOST))) static void on_unload(void) {
  if (!has_exit_key || PEEK(registry_get()->first)) return;
  exit_unwatch_if_unused(carrier_current());
  os_exit_hook_delete();
}
