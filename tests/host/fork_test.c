// fork beside the host's own handlers and locks, and beside work that ebb has half done.
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "precise/collect.h"
#include "reliability/wrap.h"
#include "support/by_hand.h"
#include "support/support.h"

// The children start no thread, which qemu and ThreadSanitizer would mind.
#define OPTIONS "gc_threads=0 finalizers=manual"

// The handlers for `early` are registered before ebb's, as if the library had been loaded late.
// Those for `late` are registered after them, which is the usual order.
static pthread_mutex_t early = PTHREAD_MUTEX_INITIALIZER, late = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_forking;

static ebb_heap *used_early;

static void lock_early(void) {
  if (used_early) ebb_detach(ebb_attach(used_early));
  pthread_mutex_lock(&early);
}
static void unlock_early(void) { pthread_mutex_unlock(&early); }
static void lock_late(void) {
  is_forking = true;
  pthread_mutex_lock(&late);
}
static void unlock_late(void) { pthread_mutex_unlock(&late); }

// Of two constructors with the same priority, the one that is linked first runs first.
__attribute__((constructor(101))) static void register_early(void) {
  require(pthread_atfork(lock_early, unlock_early, unlock_early) == 0);
}

__attribute__((constructor)) static void register_late(void) {
  require(pthread_atfork(lock_late, unlock_late, unlock_late) == 0);
}

// The child's wait status. Its copy of the heap is collected, and must keep its objects.
static int fork_and_check(ebb_thread *t, ebb_heap *heap, void (*check)(ebb_thread *t)) {
  pid_t child = fork();
  require(child >= 0);
  if (child == 0) {
    (void)signal(SIGSEGV, SIG_DFL);
    close(STDERR_FILENO);
    alarm(60);
    ebb_thread *own = ebb_attach(heap);
    node *list = new_list(own, 1000);
    EBB_ROOTS(own, list);
    compact_everything(own);
    if (check) check(own);
    _exit(!is_whole_list(list, 1000) || ebb_verify(own) != EBB_OK);
  }
  int status = -1;
  if (t) ebb_blocking_enter(t);
  require(waitpid(child, &status, 0) == child);
  if (t) ebb_blocking_leave(t);
  return status;
}

TEST_WITHOUT_HEAP(a_handler_that_is_older_than_ebb_may_attach_without_waiting_for_its_own_fork) {
  used_early = ebb_heap_create_from_text(OPTIONS);
  alarm(9);  // A stop that nobody ends lapses after ten seconds.
  assert_int_equal(fork_and_check(NULL, used_early, NULL), 0);
  ebb_heap_destroy(used_early);
  used_early = NULL;
}

// ---- A lock that is held across safepoints

static baton turns;

// The emulator's threads do not say what they wait for.
static void skip_if_emulated(void) {
#ifdef TESTS_ARE_EMULATED
  skip();
#endif
}

static void collect_under_the_lock(ebb_thread *t, void *lock) {
  pthread_mutex_lock(lock);
  sem_post(&turns.to_test);
  // Until the fork is about to wait for this lock, which for `early` is after it has asked to stop.
  while (lock == &late ? !is_forking : claim_read(&thread_of(t)->world->claim) != CLAIM_FORK)
    sched_yield();
  require(is_whole_list(new_list(t, 100), 100));
  compact_everything(t);
  pthread_mutex_unlock(lock);
  await(t, &turns.to_worker);
}

static void fork_beside(ebb_thread *t, worker_body *body, void *data) {
  is_forking = false;
  init_baton(&turns);
  worker *other = start_worker(t, body, data);
  await(t, &turns.to_test);
  ebb_blocking_enter(t);
  int status = fork_and_check(NULL, ebb_heap_of(t), NULL);
  sem_post(&turns.to_worker);
  ebb_blocking_leave(t);
  join_worker(t, other);
  assert_int_equal(status, 0);
}

TEST_WITH(OPTIONS, a_handler_may_wait_for_a_lock_under_which_another_thread_collects) {
  fork_beside(t, collect_under_the_lock, &late);
}

TEST_WITH(OPTIONS, so_may_one_that_was_registered_before_ebb_was_loaded) {
  skip_if_emulated();
  fork_beside(t, collect_under_the_lock, &early);
}

static atomic_size_t looks_by_workers;

WRAP(bool, fork_is_under_way, (void)) {
  bool is_under_way = REAL(fork_is_under_way)();
  const thread *own = carrier_current()->active;
  if (is_under_way && own && own->is_collector) looks_by_workers++;
  return is_under_way;
}

static void let_the_worker_look(ebb_thread *t) {
  workers_wake(ebb_heap_of(t));
  for (size_t enough = looks_by_workers + 10; looks_by_workers < enough;) {
    ebb_safepoint(t);
    sched_yield();
  }
}

static void offer_work_under_the_lock(ebb_thread *t, void *) {
  pthread_mutex_lock(&early);
  sem_post(&turns.to_test);
  while (claim_read(&thread_of(t)->world->claim) != CLAIM_FORK) sched_yield();
  let_the_worker_look(t);
  node *list = new_list(t, 1000);
  EBB_ROOTS(t, list);
  begin_young_cycle(t);
  let_the_worker_look(t);
  require(ebb_heap_of(t)->space.young_phase == YOUNG_MARKING && ebb_is_young(t, list->left->left));
  pthread_mutex_unlock(&early);
  await(t, &turns.to_worker);
}

TEST_WITH("gc_threads=1 finalizers=manual", no_worker_marks_while_such_a_fork_waits) {
  skip_if_sanitized();
  make_garbage(t, 8 * MIB);
  ebb_collect(t, EBB_FULL);
  fork_beside(t, offer_work_under_the_lock, NULL);
}

// ---- A lock that is taken with no blocking region

static void await_the_forkers_lock(void) {
  while (!fork_is_under_way()) sched_yield();
  pthread_mutex_lock(&late);
  pthread_mutex_unlock(&late);
}

static void lock_while_running(ebb_thread *t, void *) {
  new_list(t, 100);
  sem_post(&turns.to_test);
  await_the_forkers_lock();
}

TEST_WITH(OPTIONS, a_running_thread_may_wait_for_a_lock_that_the_fork_holds) {
  fork_beside(t, lock_while_running, NULL);
}

static void lock_in_a_pause(void *) {
  sem_post(&turns.to_test);
  await_the_forkers_lock();
}

static void run_such_a_destructor(ebb_thread *t, void *unused) {
  static const ebb_type locking_type = {EBB_LAYOUT(node), .destructor = lock_in_a_pause};
  (void)unused;
  ebb_new(t, &locking_type);
  ebb_collect(t, EBB_YOUNG);
}

TEST_WITH(OPTIONS, a_child_refuses_a_heap_that_could_not_be_stopped_between_steps) {
  skip_if_emulated();
  init_baton(&turns);
  ebb_blocking_enter(t);
  worker *other = start_worker(t, run_such_a_destructor, NULL);
  sem_wait(&turns.to_test);
  int status = fork_and_check(NULL, ebb_heap_of(t), NULL);
  ebb_blocking_leave(t);
  join_worker(t, other);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

// ---- Two at once

static void fork_often(ebb_thread *t, void *) {
  for (size_t i = 0; i < (is_sanitized() ? 2 : 60); i++) {
    node *unrooted = new_node(t, i);
    pid_t child = fork();
    require(ebb_is_young(t, unrooted) && unrooted->number == i);
    if (child == 0) {
      compact_everything(t);
      _exit(ebb_verify(t));
    }
    int status = -1;
    ebb_blocking_enter(t);
    require(waitpid(child, &status, 0) == child && status == 0);
    ebb_blocking_leave(t);
    ebb_collect(t, EBB_YOUNG);
  }
}

TEST_WITH(OPTIONS, threads_may_fork_at_once_while_others_collect) {
  run_workers(t, 3, fork_often, NULL);
}

static void fork_in_a_region(ebb_thread *t, void *) {
  ebb_blocking_enter(t);
  require(fork_and_check(NULL, ebb_heap_of(t), NULL) == 0);
  ebb_blocking_leave(t);
}

static void fork_while_running(ebb_thread *t, void *) {
  sem_post(&turns.to_test);
  require(fork_and_check(t, ebb_heap_of(t), NULL) == 0);
}

TEST_WITH(OPTIONS " heap_max=16M", a_fork_that_waits_in_libc_for_another_hangs_nobody) {
#ifdef __GLIBC__
  skip();  // Its forks run their handlers side by side.
#endif
  is_forking = false;
  init_baton(&turns);
  ebb_ref *ref = ebb_ref_new(t, EBB_WEAK, new_node(t, 0), NULL);
  EBB_ROOTS(t, ref);
  pthread_mutex_lock(&late);
  worker *first = start_worker(t, fork_in_a_region, NULL);
  while (!is_forking) sched_yield();
  worker *second = start_worker(t, fork_while_running, NULL);
  await(t, &turns.to_test);
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_LAST_RESORT; kind++) ebb_collect(t, kind);
  assert_error(EBB_ETIMEOUT, "fork handlers");
  assert_int_equal(ebb_verify(t), EBB_ETIMEOUT);
  assert_int_equal(ebb_census_write(ebb_heap_of(t), NULL_DEVICE), EBB_ETIMEOUT);
  assert_int_equal(ebb_snapshot_write(t, NULL_DEVICE), EBB_ETIMEOUT);
  ebb_finalize_all(t);
  size_t made = 0;
  while (ebb_new_array(t, &ebb_bytes_type, 1000)) made += 1000;
  assert_error(EBB_ENOMEM, "fork handlers");
  assert_true(made > 13 * MIB);
  pthread_mutex_unlock(&late);
  join_worker(t, first);
  join_worker(t, second);
  assert_true(is_whole_list(new_list(t, 100000), 100000));
  assert_null(ebb_ref_get(t, ref));
}

// ---- Work that a thread does while it is parked

static _Thread_local bool lingers_when_parked;
static atomic_bool worker_lingers_when_woken;

WRAP(void, carrier_resume, (carrier * c)) {
  const thread *t = c->active;
  if (lingers_when_parked && (mutator_of(t)->has_due_entries || buffers_of(t)->unmade_blocks)) {
    lingers_when_parked = false;
    sem_post(&turns.to_test);
    sem_wait(&turns.to_worker);
  }
  REAL(carrier_resume)(c);
  if (t && t->is_collector && !t->busy && atomic_exchange(&worker_lingers_when_woken, false)) {
    sem_post(&turns.to_test);
    sem_wait(&turns.to_worker);
  }
}

static void fork_amid(ebb_thread *t, worker_body *body, void (*check)(ebb_thread *t)) {
  init_baton(&turns);
  worker *other = start_worker(t, body, NULL);
  await(t, &turns.to_test);
  int status = fork_and_check(t, ebb_heap_of(t), check);
  sem_post(&turns.to_worker);
  join_worker(t, other);
  assert_int_equal(status, 0);
}

static size_t finalized;

static void count(ebb_thread *, void *, void *) { finalized++; }

static void sort_and_run(ebb_thread *t, void *) {
  lingers_when_parked = true;
  ebb_run_finalizers(t);
}

static void expect_all_to_run(ebb_thread *t) {
  ebb_run_finalizers(t);
  require(finalized == 100);
}

TEST_WITH(OPTIONS, a_child_runs_the_finalizers_that_a_lost_thread_was_sorting) {
  for (int i = 0; i < 100; i++) assert_ok(ebb_finalizer_add(t, new_node(t, 0), count, NULL));
  ebb_collect(t, EBB_FULL);
  fork_amid(t, sort_and_run, expect_all_to_run);
  assert_int_equal(finalized, 100);
}

static void make_a_huge_array(ebb_thread *t, void *) {
  lingers_when_parked = true;
  new_bytes(t, 40 * MIB);
}

static void expect_room(ebb_thread *t) { new_bytes(t, 40 * MIB); }

TEST_WITH(OPTIONS " heap_max=64M", a_child_gets_back_the_pages_that_a_lost_thread_was_zeroing) {
  fork_amid(t, make_a_huge_array, expect_room);
}

TEST_WITH("gc_threads=1 finalizers=manual", a_worker_that_has_only_just_woken_spoils_nothing) {
  skip_if_sanitized();
  make_garbage(t, 8 * MIB);
  ebb_collect(t, EBB_FULL);
  init_baton(&turns);
  ebb_blocking_enter(t);
  worker_lingers_when_woken = true;
  workers_wake(ebb_heap_of(t));
  sem_wait(&turns.to_test);
  int status = fork_and_check(NULL, ebb_heap_of(t), NULL);
  sem_post(&turns.to_worker);
  ebb_blocking_leave(t);
  assert_int_equal(status, 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
