#include "client.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static sem_t ready;
static int channel[2];

static pthread_t start(void *(*run)(void *), void *data) {
  pthread_t id;
  require(GC_pthread_create(&id, NULL, run, data) == 0);
  return id;
}

static void *join(pthread_t id) {
  void *result = NULL;
  require(GC_pthread_join(id, &result) == 0);
  return result;
}

static void *keep_a_list(void *unused) {
  for (int round = 0; round < 40; round++) {
    size_t *list = NULL;
    for (size_t i = 0; i < 5000; i++) {
      size_t *node = GC_malloc(16 + i % 3 * 300);
      require(!node[0] && !node[1]);
      node[0] = (size_t)list, node[1] = i;
      list = node;
      if (i % 5 == 0) GC_free(GC_malloc(16));
    }
    for (size_t i = 5000; i-- > 0; list = (size_t *)list[0]) require(list[1] == i);
    GC_gcollect();
  }
  return unused;
}

CLIENT_TEST(threads_that_are_stopped_anywhere_lose_nothing) {
  pthread_t ids[4];
  for (int i = 0; i < 4; i++) ids[i] = start(keep_a_list, NULL);
  for (int i = 0; i < 4; i++) join(ids[i]);
}

static void *collect_until(void *is_done) {
  while (!__atomic_load_n((bool *)is_done, __ATOMIC_RELAXED)) {
    GC_gcollect();
    sched_yield();
  }
  return NULL;
}

CLIENT_TEST(a_stop_waits_for_a_thread_that_is_taking_new_room) {
  static bool is_done;
  GC_INIT();
  pthread_t id = start(collect_until, &is_done);
  while (GC_get_gc_no() < 300) {
    char *large = GC_malloc(100 * KIB), *small = GC_malloc(2 * KIB);
    require(large && GC_base(large) == large && GC_is_marked(large) && GC_is_marked(small));
  }
  __atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
  join(id);
}

// ---- A thread that holds 'a' on its stack alone, and waits in a system call

static void *await_byte(void *unused) {
  char byte = 0;
  require(sem_post(&ready) == 0);
  require(read(channel[0], &byte, 1) == 1);
  return unused;
}

static void *hold_and_call(void *call) {
  void *held = watch('a', GC_malloc(8));
  ((GC_fn_type)call)(NULL);
  GC_reachable_here(held);
  return NULL;
}

static void expect_held_while_it_waits(pthread_t (*launch)(void *(*)(void *), void *),
                                       GC_fn_type call) {
  require(sem_init(&ready, 0, 0) == 0 && pipe(channel) == 0);
  GC_INIT();
  pthread_t id = launch(hold_and_call, (void *)call);
  require(sem_wait(&ready) == 0);
  for (int i = 0; i < 50; i++) assert_string_equal(survivors(), "a");
  require(write(channel[1], "", 1) == 1);
  join(id);
  assert_string_equal(survivors(), "");
}

CLIENT_TEST(a_system_call_is_restarted_after_a_stop) {
  expect_held_while_it_waits(start, await_byte);
}

static void *await_with_all_blocked(void *unused) {
  sigset_t all;
  require(sigfillset(&all) == 0 && GC_pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  return await_byte(unused);
}

CLIENT_TEST(the_sigmask_wrapper_leaves_the_stop_signal_open) {
  expect_held_while_it_waits(start, await_with_all_blocked);
}

static void *allocate_actively(void *) { return churn(10 * MIB); }
static void *await_unsignalled(void *unused) {
  sigset_t all, before;
  GC_call_with_gc_active(allocate_actively, NULL);
  require(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, &before) == 0);
  await_byte(NULL);
  require(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
  return unused;
}
static void *await_blocking(void *unused) { return GC_do_blocking(await_unsignalled, unused); }

CLIENT_TEST(a_blocking_thread_is_scanned_but_not_stopped) {
  expect_held_while_it_waits(start, await_blocking);
}

static void await_in_coroutine(void) { await_byte(NULL); }
static void *await_on_another_stack(void *unused) {
  static ucontext_t home, coroutine;
  require(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = malloc(MIB), .ss_size = MIB};
  coroutine.uc_link = &home;
  makecontext(&coroutine, await_in_coroutine, 0);
  require(swapcontext(&home, &coroutine) == 0);
  free(coroutine.uc_stack.ss_sp);
  memset(&home, 0, sizeof home);
  memset(&coroutine, 0, sizeof coroutine);
  return unused;
}

CLIENT_TEST(a_thread_on_a_coroutine_keeps_what_its_own_stack_holds) {
  expect_held_while_it_waits(start, await_on_another_stack);
}

static pthread_t start_plainly(void *(*run)(void *), void *data) {
  pthread_t id;
  require(pthread_create(&id, NULL, run, data) == 0);
  return id;
}

CLIENT_TEST_PRINTING("without being registered", an_unregistered_thread_is_warned_and_adopted) {
  expect_held_while_it_waits(start_plainly, await_byte);
}

// ---- Beginnings and ends

static void unregister(void *) {
  churn(100);
  require(GC_unregister_my_thread() == GC_SUCCESS && !GC_thread_is_registered());
}

static void *register_until_the_end(void *key) {
  struct GC_stack_base base;
  require(GC_get_stack_base(&base) == GC_SUCCESS);
  require(GC_register_my_thread(&base) == GC_SUCCESS);
  require(GC_register_my_thread(&base) == GC_DUPLICATE);
  require(pthread_setspecific(*(pthread_key_t *)key, key) == 0);
  return NULL;
}

CLIENT_TEST(a_thread_may_unregister_from_a_key_destructor) {
  pthread_key_t key;
  GC_allow_register_threads();
  require(pthread_key_create(&key, unregister) == 0);
  join(start_plainly(register_until_the_end, &key));
  GC_gcollect();
}

static pthread_t finished;
static void announce_end(void *) {
  require(GC_unregister_my_thread() == GC_SUCCESS && sem_post(&ready) == 0);
}
static void *return_an_object(void *) {
  pthread_key_t key;
  require(pthread_key_create(&key, announce_end) == 0 && pthread_setspecific(key, &ready) == 0);
  return watch('r', GC_malloc(8));
}
static void join_finished(void) { require(join(finished)); }

CLIENT_TEST(a_result_is_kept_until_its_thread_is_joined) {
  require(sem_init(&ready, 0, 0) == 0);
  finished = start(return_an_object, NULL);
  require(sem_wait(&ready) == 0);
  assert_string_equal(survivors(), "r");
  leave_no_trace(join_finished);
  assert_string_equal(survivors(), "");
}

CLIENT_TEST(a_child_of_fork_collects_without_the_other_threads) {
  GC_set_markers_count(2);
  void *large = watch('a', GC_malloc(16 * MIB));
  pthread_t id = start(keep_a_list, NULL);
  for (int i = 0; i < 10; i++) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) _exit(!churn(4 * MIB) || strcmp(survivors(), "a") != 0 || !GC_base(large));
    require(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
  }
  join(id);
}
