// What gc.h puts in place of pthread_create and its kin.
//
// Invariant: a thread's argument and its result are roots for as long as they are on their way.
#include "libgc.h"

#include <dlfcn.h>

// A finished thread and what it returned, until it is joined.
typedef struct thread_result {
  pthread_t id;
  word object;
  uint64_t number;  // Of the thread, in the order of their joining. An id may be used again.
  bool is_suspended;
  struct thread_result *next;
} thread_result;
static thread_result *results;

void thread_results_visit(void (*visit)(word from, word to)) {
  for (const thread_result *r = results; r; r = r->next)
    visit((word)&r->object, (word)(&r->object + 1));
}

bool *finished_thread_suspension(pthread_t id) {
  thread_result *r = results;
  while (r && !pthread_equal(r->id, id)) r = r->next;
  return r ? &r->is_suspended : NULL;
}

static void result_forget(pthread_t id, uint64_t latest) {
  lock();
  thread_result **link = &results, *r;
  while ((r = *link) && (!pthread_equal(r->id, id) || r->number > latest)) link = &r->next;
  if (r) *link = r->next;
  unlock();
  free(r);
}

static bool is_joinable(void) {
  pthread_attr_t attributes;
  int state = PTHREAD_CREATE_JOINABLE;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return true;
  pthread_attr_getdetachstate(&attributes, &state);
  pthread_attr_destroy(&attributes);
  return state == PTHREAD_CREATE_JOINABLE;
}

static void *result_keep(void *object) {
  result_forget(pthread_self(), UINT64_MAX);  // Of an earlier thread that no wrapper joined.
  if (!is_joinable()) return object;
  thread_result *r = must_have(malloc(sizeof *r));
  lock();
  *r = (thread_result){pthread_self(), (word)object, self()->number, .next = results};
  results = r;
  unlock();
  return object;
}

typedef struct {
  client_call call;
  bool has_started;
} launch;
static bell launched;

static void *run_registered(void *argument) {
  launch *l = argument;
  mutator_join_launched();
  client_call call = l->call;
  SEQ_STORE(l->has_started, true);
  bell_ring(&launched);
  return result_keep(call.run(call.data));
}

// The argument stays on this stack until the new thread has it.
EXPORT int GC_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                             void *data) {
  launch l = {.call = {run, data}};
  GC_init();
  int error = pthread_create(id, attributes, run_registered, &l);
  if (!error) (void)WAIT_UNTIL(&launched, SEQ_LOAD(l.has_started), EBB_FOREVER);
  return error;
}

EXPORT int GC_pthread_join(pthread_t id, void **result) {
  void *object = NULL;
  uint64_t latest = mutators_ever_joined();
  int error = pthread_join(id, &object);
  if (error) return error;
  if (result) *result = object;
  result_forget(id, latest);
  return 0;
}

EXPORT int GC_pthread_detach(pthread_t id) {
  result_forget(id, UINT64_MAX);
  return pthread_detach(id);
}

EXPORT void GC_pthread_exit(void *result) { pthread_exit(result_keep(result)); }
EXPORT int GC_pthread_cancel(pthread_t id) { return pthread_cancel(id); }
EXPORT void *GC_dlopen(const char *path, int mode) { return dlopen(path, mode); }

EXPORT int GC_pthread_sigmask(int how, const sigset_t *signals, sigset_t *before) {
  if (!signals || how == SIG_UNBLOCK) return pthread_sigmask(how, signals, before);
  sigset_t allowed = *signals;
  sigdelset(&allowed, settings.suspend_signal);
  return pthread_sigmask(how, &allowed, before);
}
