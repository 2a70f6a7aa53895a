// The process that the library lives in: its stack limit, fork handlers, signals and cancellation.
#include "client.h"

#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// ---- The first thread's stack

__attribute__((noinline)) static void descend_and_collect(size_t depth) {
  volatile char frame[1000] = {0};
  size_t *volatile own = GC_malloc(16);
  *own = depth;
  if (depth) {
    descend_and_collect(depth - 1);
  } else {
    GC_gcollect();
    churn(4 * MIB);
  }
  require(*own == depth && !frame[0]);
}

static void limit_stack(size_t bytes) {
  struct rlimit limit;
  require(getrlimit(RLIMIT_STACK, &limit) == 0);
  limit.rlim_cur = bytes;
  require(setrlimit(RLIMIT_STACK, &limit) == 0);
}

CLIENT_TEST(a_stack_may_grow_past_the_limit_that_it_had_at_the_start) {
  limit_stack(MIB);
  GC_INIT();
  limit_stack(8 * MIB);
  descend_and_collect(4000);
}

static bool lacks_proc;

// As glibc's does for the first thread when it cannot read /proc/self/maps.
int pthread_getattr_np(pthread_t id, pthread_attr_t *attributes) {
  __typeof__(&pthread_getattr_np) real = dlsym(RTLD_NEXT, "pthread_getattr_np");
  return lacks_proc ? ENOENT : real(id, attributes);
}

CLIENT_TEST(the_stack_is_found_where_there_is_no_proc) {
  lacks_proc = true;
  GC_INIT();
  descend_and_collect(4000);
}

// ---- fork

static void fork_and_collect(void) {
  int status = -1;
  pid_t child = fork();
  if (child == 0) _exit(!churn(KIB));
  while (waitpid(child, &status, 0) != child) require(errno == EINTR);
  require(status == 0);
}

static atomic_bool is_stopping;
static sem_t ready;

static void note_stop(GC_EventType event) {
  if (event == GC_EVENT_PRE_STOP_WORLD) is_stopping = true;
}

static void *fork_with_signals_blocked(void *unused) {
  sigset_t all, before, after;
  require(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, &before) == 0);
  sem_post(&ready);
  while (!is_stopping) sched_yield();
  fork_and_collect();
  require(pthread_sigmask(SIG_SETMASK, &before, &after) == 0);
  require(sigismember(&after, GC_get_suspend_signal()));
  return unused;
}

static void run_beside(void *(*other)(void *), void (*own)(void)) {
  pthread_t id;
  require(sem_init(&ready, 0, 0) == 0 && GC_pthread_create(&id, NULL, other, NULL) == 0);
  while (sem_wait(&ready) != 0) {
  }
  own();
  require(GC_pthread_join(id, NULL) == 0);
}

CLIENT_TEST(a_thread_may_fork_with_every_signal_blocked_while_another_collects) {
  GC_set_on_collection_event(note_stop);
  run_beside(fork_with_signals_blocked, GC_gcollect);
}

static pthread_mutex_t interpreter = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_forking;

static void lock_interpreter(void) {
  is_forking = true;
  pthread_mutex_lock(&interpreter);
}
static void unlock_interpreter(void) { pthread_mutex_unlock(&interpreter); }

static void *collect_under_the_lock(void *unused) {
  pthread_mutex_lock(&interpreter);
  sem_post(&ready);
  while (!is_forking) sched_yield();
  GC_gcollect();
  unlock_interpreter();
  return unused;
}

CLIENT_TEST(a_fork_handler_may_wait_for_a_lock_under_which_another_thread_collects) {
  require(pthread_atfork(lock_interpreter, unlock_interpreter, unlock_interpreter) == 0);
  run_beside(collect_under_the_lock, fork_and_collect);
}

// ---- Cancellation

static void *work_though_cancelled(void *has_finished) {
  pthread_cancel(pthread_self());
  require(!GC_malloc(SIZE_MAX / 2));  // Which prints a warning.
  churn(40 * MIB);
  *(bool *)has_finished = true;
  return NULL;
}

static void resized(GC_word bytes) { (void)bytes, pthread_testcancel(); }

CLIENT_TEST_PRINTING("out of memory", no_call_acts_on_a_pending_cancellation) {
  pthread_t id;
  bool has_finished = false;
  GC_set_on_heap_resize(resized);
  require(GC_pthread_create(&id, NULL, work_though_cancelled, &has_finished) == 0);
  require(GC_pthread_join(id, NULL) == 0 && has_finished);
  GC_gcollect();
}

static void *sleep_until_cancelled(void *unused) {
  sem_post(&ready);
  while (pause()) {
  }
  return unused;
}

static pthread_t sleeper;
static atomic_bool was_unwound;

static void cancel_during_the_stop(GC_EventType event) {
  if (event != GC_EVENT_POST_STOP_WORLD) return;
  pthread_cancel(sleeper);
  usleep(20000);  // Time to do wrong.
  require(!was_unwound);
}

static void note_unwinding(void *unused) { (void)unused, was_unwound = true; }

static void *sleep_under_a_handler(void *unused) {
  pthread_cleanup_push(note_unwinding, NULL);
  sleep_until_cancelled(NULL);
  pthread_cleanup_pop(false);
  return unused;
}

CLIENT_TEST(a_thread_that_is_cancelled_while_it_is_stopped_stays_stopped) {
  require(sem_init(&ready, 0, 0) == 0);
  require(GC_pthread_create(&sleeper, NULL, sleep_under_a_handler, NULL) == 0);
  sem_wait(&ready);
  usleep(20000);  // Until it is inside the call.
  GC_set_on_collection_event(cancel_during_the_stop);
  GC_gcollect();
  require(GC_pthread_join(sleeper, NULL) == 0 && was_unwound);
}

static void register_while_ending(void *) {
  struct GC_stack_base base;
  require(GC_get_stack_base(&base) == GC_SUCCESS && GC_register_my_thread(&base) == GC_SUCCESS);
}

static void *set_a_key(void *unused) {
  pthread_key_t key;
  require(pthread_key_create(&key, register_while_ending) == 0 &&
          pthread_setspecific(key, &key) == 0);
  return unused;
}

CLIENT_TEST(a_thread_may_first_register_in_a_key_destructor) {
  pthread_t id;
  GC_allow_register_threads();
  require(pthread_create(&id, NULL, set_a_key, NULL) == 0 && pthread_join(id, NULL) == 0);
  GC_gcollect();
  assert_int_equal(GC_get_gc_no(), 1);
}

static atomic_bool was_checked;

// Far below where the thread's stack ended when it began to block.
static void hold_through_a_collection(void *) {
  void *volatile frame[4096] = {0};
  frame[0] = watch('a', GC_malloc(8));
  sem_post(&ready);
  while (!was_checked) sched_yield();
  require(frame[0]);
}

static void *exit_now(void *unused) { pthread_exit(unused); }

static void *exit_while_blocking(void *unused) {
  pthread_key_t key;
  require(pthread_key_create(&key, hold_through_a_collection) == 0);
  require(pthread_setspecific(key, &key) == 0);
  return GC_do_blocking(exit_now, unused);
}

static void expect_it_to_be_held(void) {
  assert_string_equal(survivors(), "a");
  was_checked = true;
}

CLIENT_TEST(a_thread_that_ends_while_blocking_is_scanned_again_for_its_key_destructors) {
  run_beside(exit_while_blocking, expect_it_to_be_held);
}
