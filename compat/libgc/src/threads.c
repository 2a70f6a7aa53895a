// The client's threads: registration, blocking regions and fork.
#include "collect.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

typedef struct {
  word address;
} stack_base;

mutator nobody, *mutators;
static pthread_key_t exit_key;
static uint64_t joined_count;

// ---- Registration

static void find_native_stack(word *low, word *high) {
  static _Thread_local range known;  // It may register again and again.
  if (!known.to && !os_stack_bounds(&known.from, &known.to))
    abort_with("pthread_getattr_np cannot find this thread's stack");
  *low = known.from;
  *high = known.to;
}

// A thread that ebb did not start may be in a round of its key destructors already. One that never
// registered may be in any, so it leaves at the first chance.
enum { ROUNDS_OF_OWN = 0, ROUNDS_OF_REGISTERED = 2, ROUNDS_OF_STRANGER = 3 };

// With a `base` of 0, the whole stack counts.
static void mutator_join(word base, unsigned rounds_perhaps_missed) {
  mutator *m = must_have(calloc(1, sizeof *m));
  m->buffers[KIND_ATOMIC] = m->common[KIND_ATOMIC];
  m->buffers[KIND_NORMAL] = m->common[KIND_NORMAL];
  m->exit_rounds = rounds_perhaps_missed;
  m->id = pthread_self();
  m->carrier = carrier_current();
  m->os_id = carrier_os_id(m->carrier);
  find_native_stack(&m->native_low, &m->native_high);
  m->base = base ? base : m->native_high;
  stop_signal_unblock(NULL);
  pthread_setspecific(exit_key, m);
  lock();
  settings.has_threads |= mutators != NULL;
  m->number = COUNT(joined_count, 1);
  m->next = mutators;
  mutators = m;
  self_set(m);
  unlock();
}

// With the lock.
static void mutator_remove(mutator *m) {
  mutator **link = &mutators;
  while (*link != m) link = &(*link)->next;
  *link = m->next;
  self_forget(m);
  for (unsigned kind = KIND_NORMAL + 1; kind < KINDS_MOST; kind++) free(m->buffers[kind]);
  free(m);
}

EXPORT int GC_unregister_my_thread(void) {
  mutator *m = self();
  if (m == &nobody)
    abort_with("GC_unregister_my_thread was called by a thread that is not registered");
  pthread_setspecific(exit_key, NULL);
  lock();
  buffers_give_up(m);
  self_set(&nobody);
  mutator_remove(m);
  unlock();
  return GC_SUCCESS;
}

// A stop may come before the lock is had, and moves both bounds.
static void set_blocking(bool is_blocking, word top, word context_end) {
  for (lock(); self()->is_suspended; lock()) {
    unlock();
    mutator_await_resumption();
  }
  self()->is_blocking = is_blocking;
  self()->top = top;
  self()->context_end = context_end;
  unlock();
}

// The client's own key destructors may still allocate, so this one waits for the last round.
static void on_thread_exit(void *m) {
  if (self()->is_blocking) set_blocking(false, 0, 0);  // It was cancelled there.
  if (++self()->exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS &&
      pthread_setspecific(exit_key, m) == 0)
    return;
  GC_unregister_my_thread();
}

EXPORT int GC_register_my_thread(const stack_base *base) {
  GC_init();
  if (self() != &nobody) return GC_DUPLICATE;
  mutator_join(base->address, ROUNDS_OF_REGISTERED);
  return GC_SUCCESS;
}

void mutator_join_launched(void) { mutator_join(0, ROUNDS_OF_OWN); }

uint64_t mutators_ever_joined(void) { return PEEK(joined_count); }

mutator *mutator_current(void) {
  if (LIKELY(self() != &nobody)) return self();
  GC_init();
  if (self() != &nobody) return self();
  warn(
      "ebb: thread %lu used the collector without being registered, so objects that only it held "
      "may be gone; create it with GC_pthread_create, or call GC_register_my_thread first\n",
      (word)os_thread_id());
  mutator_join(0, ROUNDS_OF_STRANGER);
  return self();
}

EXPORT int GC_thread_is_registered(void) { return self() != &nobody; }

EXPORT void GC_allow_register_threads(void) {
  GC_init();
  settings.has_threads = true;
}
ALIAS(GC_start_mark_threads, GC_allow_register_threads);

// ---- Stacks

static word *base_of(mutator *m) { return m->is_main ? (word *)&GC_stackbottom : &m->base; }

EXPORT int GC_get_stack_base(stack_base *base) {
  word low = 0;
  return os_stack_bounds(&low, &base->address) ? GC_SUCCESS : GC_UNIMPLEMENTED;
}

EXPORT mutator *GC_get_my_stackbottom(stack_base *base) {
  base->address = *base_of(mutator_current());
  return self();
}

// The caller holds the lock, unless there is no heap yet.
EXPORT void GC_set_stackbottom(mutator *m, const stack_base *base) {
  *(heap ? base_of(m ? m : mutator_current()) : &GC_stackbottom) = base->address;
}

EXPORT void *GC_call_with_stack_base(void *(*run)(stack_base *, void *), void *data) {
  stack_base base = {(word)__builtin_frame_address(0)};
  return run(&base, data);
}

static NOINLINE void *run_blocking(void *argument) {
  const client_call *call = argument;
  set_blocking(true, (word)__builtin_frame_address(0), (word)call);
  void *result = call->run(call->data);
  int saved = errno;
  set_blocking(false, 0, 0);
  errno = saved;
  return result;
}

EXPORT void *GC_do_blocking(void *(*run)(void *), void *data) {
  if (mutator_current()->is_blocking) return run(data);
  return with_stack_top(run_blocking, &(client_call){run, data});
}

// The frames of the blocking region are then scanned too, which is safe.
EXPORT void *GC_call_with_gc_active(void *(*run)(void *), void *data) {
  mutator *m = mutator_current();
  word frame = (word)__builtin_frame_address(0), top = m->top, context_end = m->context_end;
  if (*base_of(m) < frame && frame < m->native_high) *base_of(m) = frame;
  if (!m->is_blocking) {
    void *result = run(data);
    __asm__ __volatile__("" : : : "memory");  // No tail call: the frame may be the stack's base.
    return result;
  }
  set_blocking(false, 0, 0);
  void *result = run(data);
  set_blocking(true, top, context_end);
  return result;
}

// ---- fork. The engine's own handlers, which run inside these, see to its workers.

void mutators_forget_others(const mutator *forker) {
  if (heap) *process_is_known = true;
  for (mutator *m = mutators, *next; m; m = next) {
    next = m->next;
    if (m == forker) {
      m->os_id = getpid();
      continue;
    }
    buffers_share_freed(m);
    mutator_remove(m);
  }

  settings.has_threads = false;
  rounds_after_fork();
}

static void before_fork(void) { heap ? lock() : lock_alone(); }

static void after_fork_in_child(void) {
  mutators_forget_others(self());
  unlock();
}

// After the engine's constructor and before the client's, whose fork handlers may allocate, or take
// a lock under which another thread does.
__attribute__((constructor(BEFORE_THE_HOST + 1))) static void prepare_process(void) {
  static bool is_prepared;  // A constructor that comes earlier still may have made the heap.
  if (is_prepared) return;
  is_prepared = true;
  if (pthread_key_create(&exit_key, on_thread_exit) != 0 ||
      pthread_atfork(before_fork, unlock, after_fork_in_child) != 0)
    abort_with("no thread key or fork handler could be had for the collector");
}

void mutators_prepare(void) {
  prepare_process();
  mutator_join(GC_stackbottom, ROUNDS_OF_REGISTERED);
  self()->is_main = true;
  GC_stackbottom = self()->base;
}
