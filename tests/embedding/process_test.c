// fork, signals and late threads.
#define _GNU_SOURCE
#include <signal.h>
#include <time.h>

#include "embedding/common.h"

#ifdef HAS_FORK
// ThreadSanitizer otherwise ends a forked child as soon as it starts a thread.
const char *__tsan_default_options(void);
const char *__tsan_default_options(void) { return "die_after_fork=0"; }

// qemu 7.2 fails an assertion of its own when the child of a threaded process starts a thread.
#ifdef TESTS_ARE_EMULATED
#define FORK_OPTIONS "gc_threads=0 finalizers=manual"
#else
#define FORK_OPTIONS ""
#endif

enum { LENGTH = 2000 };

static void note_finalized(ebb_thread *, void *, void *flag) { *(bool *)flag = true; }

// Uses the whole collector, and checks that `nodes` came through.
static void carry_on(ebb_thread *t, node **nodes) {
  EBB_ROOTS(t, nodes);
  bool finalized = false;
  require(ebb_finalizer_add(t, new_node(t, 0), note_finalized, &finalized) == EBB_OK);
  for (size_t i = 0; i < LENGTH; i += 7) ebb_store(t, &nodes[i], new_node(t, i));
  finish_and_churn(t);
  ebb_run_finalizers(t);
  require(finalized && has_numbered_nodes(nodes, LENGTH));
}

// Returns the child's wait status. Nothing moves in a fork, so `nodes` needs no root.
static int fork_and_carry_on(ebb_thread *t, node **nodes) {
  pid_t child = fork();
  require(child >= 0);
  if (child == 0) {
    (void)signal(SIGSEGV, SIG_DFL);  // cmocka would go on to the other tests.
    alarm(60);
    carry_on(t, nodes);
    _exit(0);
  }
  int status = -1;
  ebb_blocking_enter(t);
  require(waitpid(child, &status, 0) == child);
  ebb_blocking_leave(t);
  return status;
}

TEST_IN_EVERY_MODE(FORK_OPTIONS, a_fork_in_any_phase_leaves_both_processes_working) {
  node **nodes = new_numbered_nodes(t, LENGTH);
  EBB_ROOTS(t, nodes);
  FOR_EACH_PHASE(phase) {
    ebb_run_to(t, phase);
    ebb_store(t, &nodes[1], new_node(t, 1));
    assert_int_equal(fork_and_carry_on(t, nodes), 0);
    carry_on(t, nodes);
  }
}

static node **shared_nodes;
static bool stop;
static sem_t churning;

// Replaces nodes through the barrier, and keeps collections of each kind going.
static void churn(ebb_thread *t, void *first) {
  for (size_t round = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED); round++) {
    for (size_t i = (uintptr_t)first; i < LENGTH; i += 2)
      ebb_store(t, &shared_nodes[i], new_node(t, i));
    if (round % 4 == 3) ebb_collect(t, (ebb_collection)(round / 4 % 3));
    if (round == 11) require(sem_post(&churning) == 0);  // It has done each kind once.
  }
}

TEST_IN_EVERY_MODE(FORK_OPTIONS, a_fork_amid_running_threads_keeps_their_stores) {
  stop = false;
  shared_nodes = new_numbered_nodes(t, LENGTH);
  assert_ok(ebb_root_add(t, &shared_nodes));
  // No thread may still be starting, ebb's own included. A new thread takes a lock in gcc 12's
  // AddressSanitizer, and a child forked just then finds it taken for ever.
  carry_on(t, shared_nodes);
  require(sem_init(&churning, 0, 0) == 0);
  worker *workers[] = {start_worker(t, churn, (void *)0), start_worker(t, churn, (void *)1)};
  for (size_t i = 0; i < 2; i++) await(t, &churning);
  int failure = 0;
  for (int i = 0; i < 4 && !failure; i++) failure = fork_and_carry_on(t, shared_nodes);
  __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
  for (size_t i = 0; i < 2; i++) join_worker(t, workers[i]);
  assert_int_equal(failure, 0);
  carry_on(t, shared_nodes);
}

static void use_the_whole_collector(ebb_thread *t, void *) {
  carry_on(t, new_numbered_nodes(t, LENGTH));
}

static void mask_signal(int how, sigset_t *set, int number) {
  sigemptyset(set);
  sigaddset(set, number);
  require(pthread_sigmask(how, set, NULL) == 0);
}

TEST_WITHOUT_HEAP(no_handler_is_installed_and_no_collector_thread_takes_a_signal) {
  struct sigaction before[32] = {0}, after = {0};
  for (int i = 1; i < 32; i++) sigaction(i, NULL, &before[i]);  // macOS refuses two.
  t = open_heap("gc_threads=2");
  use_the_whole_collector(t, NULL);
  for (int i = 1; i < 32; i++) {
    assert_true(sigaction(i, NULL, &after) != 0 || after.sa_handler == before[i].sa_handler);
  }

  // Blocked here only after the collector's threads began. If one took it, the process would die.
  sigset_t set;
  mask_signal(SIG_BLOCK, &set, SIGUSR1);
  assert_int_equal(kill(getpid(), SIGUSR1), 0);
  use_the_whole_collector(t, NULL);
  int taken = 0;
  assert_int_equal(sigwait(&set, &taken), 0);
  assert_int_equal(taken, SIGUSR1);
  mask_signal(SIG_UNBLOCK, &set, SIGUSR1);
  close_heap(t);
}
#endif

static void ignore_a_stop_for_a_while(ebb_thread *t, void *running) {
  name_this_thread("dawdler");
  new_node(t, 0);
  require(sem_post(running) == 0);
  while (__atomic_load_n(&t->may_run, __ATOMIC_RELAXED)) sched_yield();
  nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);  // The lateness itself.
}

static void collect_with_a_late_thread(ebb_thread *t) {
  sem_t running;
  require(sem_init(&running, 0, 0) == 0);
  worker *late = start_worker(t, ignore_a_stop_for_a_while, &running);
  await(t, &running);
  ebb_collect(t, EBB_YOUNG);
  join_worker(t, late);
}

TEST_WITHOUT_HEAP(the_log_names_a_thread_that_is_late_to_a_safepoint) {
  const char *log = output_of_succeeding("log=stderr", collect_with_a_late_thread);
  assert_contains(log, THREADS_HAVE_NAMES ? "dawdler" : "has not reached a safepoint");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
