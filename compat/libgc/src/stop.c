// Stops the client's threads with a signal, and finds their stacks.
//
// Protocol: `stops` is odd during a stop. Each signalled thread notes the top of its stack, above
// which the kernel has put its registers, counts itself out of `running`, and sleeps in the handler
// until `stops` changes. A thread in a busy section does so when that ends. A blocking one has
// noted its top already, and is left alone.
#include "collect.h"

#include <errno.h>
#include <ucontext.h>

static uint32_t stops, running;
static bell all_stopped, resumed;
static const mutator *stopper;

static NOINLINE void *note_top_and_run(void *(*run)(void *), void *data) {
  self()->top = (word)__builtin_frame_address(0);
  void *result = run(data);
  __asm__ __volatile__("" : : : "memory");  // No tail call: the frame must last.
  return result;
}

NOINLINE void *with_stack_top(void *(*run)(void *), void *data) {
  __builtin_unwind_init();
  self()->context_end = (word)__builtin_frame_address(0);
  void *result = note_top_and_run(run, data);
  __asm__ __volatile__("" : : : "memory");
  return result;
}

static word interrupted_stack_pointer(const ucontext_t *context) {
#if defined(__x86_64__)
  return (word)context->uc_mcontext.gregs[REG_RSP];
#else
  return (word)context->uc_mcontext.sp;
#endif
}

static mutator *mutator_with_id(pthread_t id) {
  mutator *m = mutators;
  while (m && !pthread_equal(m->id, id)) m = m->next;
  return m;
}

// Thread-local storage may call malloc, which a signal handler must not.
static mutator *self_in_a_stop(void) {
  mutator *m = self_if_cached();
  if (m != &nobody) return m;
  m = mutator_with_id(pthread_self());
  return m ? m : &nobody;
}

static void on_stop_signal(int, siginfo_t *, void *context) {
  uint32_t stop = SEQ_LOAD(stops);
  if (stop % 2 == 0) return;  // The signal may have come from elsewhere.
  mutator *m = self_in_a_stop();
  if (m == &nobody || m == stopper || m->is_blocking) return;
  if (m->is_busy) {
    POKE(m->owes_stop, true);
    return;
  }
  int saved = errno;
  stack_t alternate = ((ucontext_t *)context)->uc_stack;
  word pointer = interrupted_stack_pointer(context), low = (word)alternate.ss_sp;
  m->top = (word)__builtin_frame_address(0);
  m->context_end = pointer - low < alternate.ss_size ? low + alternate.ss_size : pointer;
  POKE(m->stops_seen, stop);
  if (SEQ_ADD(running, UINT32_MAX) == 0) bell_ring(&all_stopped);
  (void)WAIT_UNTIL(&resumed, SEQ_LOAD(stops) != stop && !SEQ_LOAD(m->is_suspended), EBB_FOREVER);
  errno = saved;
}

// By way of the handler, so that no handler of the client's runs meanwhile.
void mutator_stop_now(void) {
  POKE(self()->owes_stop, false);
  pthread_kill(self()->id, settings.suspend_signal);
}

void stop_prepare(void) {
  struct sigaction action = {.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  // sigfillset leaves out the signal that cancels a thread, which would end it inside the handler.
  memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
  if (sigaction(settings.suspend_signal, &action, NULL) != 0)
    abort_with("signal %d cannot be used to stop threads", settings.suspend_signal);
}

static bool must_stop(const mutator *m) {
  return m != self() && !m->is_blocking && !m->is_suspended;
}

static void announce_each(collection_event event) {
  for (const mutator *m = mutators; m && settings.on_thread_event; m = m->next)
    if (must_stop(m)) settings.on_thread_event(event, (void *)m->id);
}

static void warn_of_late_threads(void) {
  for (const mutator *m = mutators; m; m = m->next)
    if (must_stop(m) && PEEK(m->stops_seen) != stops)
      warn("ebb: thread %lu has not stopped for a collection; has it blocked the signal?\n",
           (word)m->os_id);
}

void mutators_stop(void) {
  uint32_t count = 0;
  for (const mutator *m = mutators; m; m = m->next) count += must_stop(m);
  stopper = self();
  SEQ_STORE(running, count);
  SEQ_ADD(stops, 1);
  for (const mutator *m = mutators; m; m = m->next)
    if (must_stop(m) && pthread_kill(m->id, settings.suspend_signal) != 0)
      abort_with("thread %d is registered with the collector, but cannot be signalled", m->os_id);
  announce_each(EVENT_THREAD_SUSPENDED);
  if (!count || WAIT_UNTIL(&all_stopped, !SEQ_LOAD(running), os_now() + 10 * SECOND)) return;
  warn_of_late_threads();
  (void)WAIT_UNTIL(&all_stopped, !SEQ_LOAD(running), EBB_FOREVER);
}

void mutators_resume(void) {
  SEQ_ADD(stops, 1);
  bell_ring(&resumed);
  announce_each(EVENT_THREAD_UNSUSPENDED);
}

bool mutators_are_stopped(void) { return SEQ_LOAD(stops) % 2 && marks_are_in_use(); }

void stop_signal_unblock(sigset_t *before) {
  sigset_t stop_signal;
  sigemptyset(&stop_signal);
  sigaddset(&stop_signal, settings.suspend_signal);
  pthread_sigmask(SIG_UNBLOCK, &stop_signal, before);
}

static bool is_between(word address, word low, word high) {
  return address >= low && address < high;
}

void mutator_visit_stack(const mutator *m, void (*visit)(word from, word to)) {
  word base = m->is_main ? GC_stackbottom : m->base, low = m->native_low, high = m->native_high;
  word corrected = m->top;
  if (settings.correct_stack_pointer) settings.correct_stack_pointer(&corrected, (void *)m->id);
  if (corrected != m->top) {
    visit(m->top, m->context_end);
    visit(is_between(corrected, low, high) ? size_max(corrected, os_stack_low_now(low, high))
                                           : corrected,
          base);
    return;
  }
  // The first thread's stack may since have grown past the limit that it had.
  if (!is_between(m->top, low, high) || !is_between(base - 1, low, high))
    low = os_stack_low_now(low, high);
  if (!is_between(base - 1, low, high) || is_between(m->top, low, high)) {
    visit(m->top, base);
    return;
  }
  // It is on a signal stack, or on a coroutine's that the client must add as a root.
  visit(m->top, m->context_end);
  visit(low, base);
}

// ---- For the client

EXPORT void GC_stop_world_external(void) {
  lock();
  mutators_stop();
}

EXPORT void GC_start_world_external(void) {
  mutators_resume();
  unlock();
}

void mutator_await_resumption(void) {
  (void)WAIT_UNTIL(&resumed, !SEQ_LOAD(self()->is_suspended), EBB_FOREVER);
}

static void *suspend_self(void *unused) {
  lock();
  SEQ_STORE(self()->is_suspended, true);
  unlock();
  return unused;
}

static bool *suspension_of(pthread_t id) {
  mutator *m = mutator_with_id(id);
  return m ? &m->is_suspended : finished_thread_suspension(id);
}

static void set_suspended(pthread_t id, bool is_suspended) {
  bool *flag = suspension_of(id);
  if (flag) SEQ_STORE(*flag, is_suspended);
}

// The thread stays in the signal's handler when the others leave it, or in its blocking region.
EXPORT void GC_suspend_thread(pthread_t id) {
  if (pthread_equal(id, pthread_self())) {
    if (self() != &nobody) GC_do_blocking(suspend_self, NULL);
    return;
  }
  GC_stop_world_external();
  set_suspended(id, true);
  GC_start_world_external();
}

EXPORT void GC_resume_thread(pthread_t id) {
  lock();
  set_suspended(id, false);
  bell_ring(&resumed);
  unlock();
}

EXPORT int GC_is_thread_suspended(pthread_t id) {
  lock();
  const bool *flag = suspension_of(id);
  bool is_suspended = flag && *flag;
  unlock();
  return is_suspended;
}
