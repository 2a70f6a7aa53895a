// Stops the client's threads with a signal, and finds their stacks.
//
// Protocol: `stops` is odd during a stop. Each signalled thread notes the top of its stack, above
// which the kernel has put its registers, counts itself out of `running`, and sleeps in the handler
// until `stops` changes. A thread in a busy section does so when that ends. A blocking one has
// noted its top already, and is left alone.
#include "libgc.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

static uint32_t stops, running;
static const mutator *stopper;

static NOINLINE void *note_top_and_run(void *(*run)(void *), void *data) {
  self->top = (word)__builtin_frame_address(0);
  void *result = run(data);
  __asm__ __volatile__("" : : : "memory");  // No tail call: the frame must last.
  return result;
}

NOINLINE void *with_stack_top(void *(*run)(void *), void *data) {
  __builtin_unwind_init();
  self->context_end = (word)__builtin_frame_address(0);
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

static void on_stop_signal(int number, siginfo_t *info, void *context) {
  (void)number, (void)info;
  mutator *m = self;
  uint32_t stop = SEQ_LOAD(stops);
  // The signal may have come from elsewhere.
  if (stop % 2 == 0 || m == &nobody || m == stopper || m->is_blocking) return;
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
  if (SEQ_ADD(running, UINT32_MAX) == 0) os_wake(&running);
  while (SEQ_LOAD(stops) == stop) os_wait(&stops, stop, EBB_FOREVER);
  errno = saved;
}

// By way of the handler, so that no handler of the client's runs meanwhile.
void mutator_stop_now(void) {
  POKE(self->owes_stop, false);
  pthread_kill(self->id, settings.suspend_signal);
}

void stop_prepare(void) {
  struct sigaction action = {.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigfillset(&action.sa_mask);
  if (sigaction(settings.suspend_signal, &action, NULL) != 0)
    die("signal %d cannot be used to stop threads", settings.suspend_signal);
}

static bool must_stop(const mutator *m) { return m != self && !m->is_blocking; }

static void warn_of_late_threads(void) {
  for (const mutator *m = mutators; m; m = m->next)
    if (must_stop(m) && PEEK(m->stops_seen) != stops)
      warn("ebb: thread %lu has not stopped for a collection; has it blocked the signal?\n",
           (word)m->os_id);
}

void mutators_stop(void) {
  uint32_t count = 0;
  for (const mutator *m = mutators; m; m = m->next) count += must_stop(m);
  stopper = self;
  SEQ_STORE(running, count);
  SEQ_ADD(stops, 1);
  for (const mutator *m = mutators; m; m = m->next)
    if (must_stop(m) && pthread_kill(m->id, settings.suspend_signal) != 0)
      die("thread %d is registered with the collector, but cannot be signalled", m->os_id);
  int64_t late = count ? os_now() + 10 * SECOND : 0;
  while ((count = SEQ_LOAD(running))) {
    os_wait(&running, count, SECOND);
    if (os_now() < late) continue;
    warn_of_late_threads();
    late = EBB_FOREVER;
  }
}

void mutators_resume(void) {
  SEQ_ADD(stops, 1);
  if (mutators->next) os_wake(&stops);
}

// The main thread's stack is mapped only as far as it has grown.
static word mapped_from(word low, word high) {
  size_t step = os_page_bytes();
  unsigned char is_resident = 0;
  word from = high & -step;
  while (from - step >= low && mincore((void *)(from - step), step, &is_resident) == 0)
    from -= step;
  return from;
}

void mutator_visit_stack(const mutator *m, void (*visit)(word from, word to)) {
  word base = m->is_main ? GC_stackbottom : m->base;
  bool has_native_base = base > m->native_low && base <= m->native_high;
  if (!has_native_base || (m->top >= m->native_low && m->top < m->native_high)) {
    visit(m->top, base);
    return;
  }
  // It is on a signal stack, or on a coroutine's that the client must add as a root.
  visit(m->top, m->context_end);
  visit(mapped_from(m->native_low, base), base);
}
