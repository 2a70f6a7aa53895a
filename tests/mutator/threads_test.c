// Attaching, safepoints and blocking regions, with many threads on one heap.
#include <stdatomic.h>
#include <unistd.h>

#include "support/support.h"

TEST_WITHOUT_HEAP(attaching_nests) {
  ebb_heap *heap = ebb_heap_create(NULL);
  assert_null(ebb_current(heap));
  ebb_thread *outer = ebb_attach(heap);
  assert_ptr_equal(ebb_heap_of(outer), heap);
  assert_ptr_equal(ebb_attach(heap), outer);
  ebb_detach(outer);
  assert_ptr_equal(ebb_current(heap), outer);
  ebb_detach(outer);
  assert_null(ebb_current(heap));
  ebb_heap_destroy(heap);
}

TEST_WITHOUT_HEAP(a_heap_may_be_destroyed_by_its_last_attached_thread) {
  for (int i = 0; i < 3; i++) {
    ebb_heap *heap = ebb_heap_create(NULL);
    assert_null(ebb_current(heap));
    ebb_collect(ebb_attach(heap), EBB_FULL);
    ebb_heap_destroy(heap);
  }
}

static void compact(ebb_thread *t, void *) { compact_everything(t); }

TEST(blocking_nests_and_a_blocked_threads_roots_are_updated) {
  make_garbage(t, KIB);
  node *held = new_node(t, 5);
  EBB_ROOTS(t, held);
  uintptr_t before = disguised(held);
  ebb_blocking_enter(t);
  ebb_blocking_enter(t);
  ebb_blocking_leave(t);
  compact_on_another_thread(ebb_heap_of(t));
  ebb_blocking_leave(t);
  assert_int_not_equal(disguised(held), before);
  assert_int_equal(held->number, 5);
}

TEST(a_callback_may_attach_inside_a_blocking_region) {
  ebb_blocking_enter(t);
  ebb_thread *inner = ebb_attach(ebb_heap_of(t));
  ebb_handle *made = ebb_handle_new(inner, new_list(inner, 100));
  run_workers(inner, 1, compact, NULL);
  ebb_detach(inner);
  compact_on_another_thread(ebb_heap_of(t));
  ebb_blocking_leave(t);
  assert_true(is_whole_list(ebb_handle_get(t, made), 100));
}

static baton lending;

// It outlives the loan, because an OS thread that exits takes its ebb_threads with it.
static void *borrow_the_thread(void *t) {
  ebb_blocking_leave(t);
  require(ebb_current(ebb_heap_of(t)) == t);
  make_garbage(t, MIB);
  ebb_collect(t, EBB_FULL);
  ebb_blocking_enter(t);
  sem_post(&lending.to_test);
  sem_wait(&lending.to_worker);
  return NULL;
}

TEST(a_blocked_thread_may_resume_on_another_os_thread) {
  node *list = new_list(t, 100);
  EBB_ROOTS(t, list);
  pthread_t borrower;
  init_baton(&lending);
  ebb_blocking_enter(t);
  require(pthread_create(&borrower, NULL, borrow_the_thread, t) == 0);
  sem_wait(&lending.to_test);
  ebb_blocking_leave(t);
  sem_post(&lending.to_worker);
  pthread_join(borrower, NULL);
  assert_ptr_equal(ebb_current(ebb_heap_of(t)), t);
  assert_int_equal(stats_of(t).full_collections, 1);
  assert_true(is_whole_list(list, 100));
}

typedef struct poller {
  baton turns;
  atomic_bool is_done;
} poller;

static void poll_until_done(ebb_thread *t, void *data) {
  poller *p = data;
  node *held = new_node(t, 5);
  EBB_ROOTS(t, held);
  uintptr_t before = disguised(held);
  sem_post(&p->turns.to_test);
  while (!p->is_done) ebb_safepoint(t);
  require(disguised(held) != before && held->number == 5);
}

TEST(a_loop_that_only_polls_lets_collections_through) {
  poller p = {.is_done = false};
  init_baton(&p.turns);
  worker *other = start_worker(t, poll_until_done, &p);
  await(t, &p.turns.to_test);
  move_everything(t);
  p.is_done = true;
  join_worker(t, other);
  assert_int_equal(stats_of(t).full_collections, 1);
}

typedef struct leaver {
  ebb_heap *heap;
  ebb_handle *holder;
  bool blocks;
} leaver;

// Leaves behind a remembered slot, a logged overwrite, a held monitor and a root frame.
static void *exit_while_attached(void *data) {
  const leaver *l = data;
  ebb_thread *t = ebb_attach(l->heap);
  ebb_attach(l->heap);
  node *holder = ebb_handle_get(t, l->holder);
  EBB_ROOTS(t, holder);
  ebb_store(t, &holder->left, new_list(t, 100));
  ebb_store(t, &holder->right, holder->right->left);
  require(ebb_monitor_enter(t, holder) == EBB_OK);
  if (l->blocks) ebb_blocking_enter(t);
  pthread_exit(NULL);
  return NULL;
}

TEST(a_thread_may_exit_while_attached_and_loses_none_of_its_stores) {
  for (int blocks = 0; blocks < 2; blocks++) {
    node *holder = new_node(t, 0);
    EBB_ROOTS(t, holder);
    ebb_store(t, &holder->right, new_list(t, 11));
    leaver l = {ebb_heap_of(t), ebb_handle_new(t, holder), blocks};
    ebb_run_to(t, EBB_MARK_STARTED);
    ebb_blocking_enter(t);
    join_bare_thread(start_bare_thread(exit_while_attached, &l));
    ebb_blocking_leave(t);
    ebb_run_to(t, EBB_IDLE);
    assert_ok(ebb_verify(t));
    assert_true(is_whole_list(holder->left, 100));
    assert_true(is_whole_list(holder->right, 10));
    assert_ok(ebb_monitor_try_enter(t, holder));
  }
}

static void churn_lists(ebb_thread *t, void *) {
  node **lists = new_refs(t, 64);
  EBB_ROOTS(t, lists);
  for (size_t i = 0; i < scaled(1500); i++) {
    require(i < 64 || is_whole_list(lists[i % 64], 200 + i % 64));
    ebb_store(t, &lists[i % 64], new_list(t, 200 + i % 64));
    if (i % 500 == 100) collect_fully(t);
  }
}

static void churn_without_holding(ebb_thread *t, void *) {
  node *list = NULL;
  EBB_ROOTS(t, list);
  for (size_t i = 0; i < 20; i++) {
    list = new_list(t, 500);
    ebb_blocking_enter(t);
    ebb_blocking_leave(t);
    require(is_whole_list(list, 500));
  }
}

TEST_IN_EVERY_MODE("heap_max=32M", threads_allocate_and_collect_side_by_side) {
  run_workers(t, 4, churn_lists, NULL);
  assert_true(stats_of(t).full_collections > 0);
}

TEST_WITH("heap_max=32M", many_threads_come_and_go_while_others_collect) {
  worker *collector = start_worker(t, churn_lists, NULL);
  for (int round = 0; round < 3; round++) run_workers(t, 50, churn_without_holding, NULL);
  join_worker(t, collector);
  assert_true(stats_of(t).allocated_bytes > NODE_BYTES * 150 * 20 * 500);
}

enum { PUSHES = 20000 };

static void push_with_cas(ebb_thread *t, void *handle) {
  for (size_t i = 0; i < scaled(PUSHES); i++) {
    make_garbage(t, 300);
    if (i % 5000 == 1000) collect_fully(t);
    node *pushed = new_node(t, 0), *stack = ebb_handle_get(t, handle);
    do {
      pushed->left = ebb_load_acquire(&stack->left);
      pushed->number = pushed->left ? pushed->left->number + 1 : 0;
    } while (!ebb_cas(t, &stack->left, pushed->left, pushed));
  }
}

TEST_IN_EVERY_MODE("heap_max=32M", a_lock_free_stack_loses_no_push) {
  ebb_handle *stack = ebb_handle_new(t, new_old_node(t, 0));
  run_workers(t, 4, push_with_cas, stack);
  assert_true(is_whole_list(((node *)ebb_handle_get(t, stack))->left, 4 * scaled(PUSHES)));
}

static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;

// As a second fork does under musl, while the first runs its handlers.
static void wait_for_lock_while_running(ebb_thread *, void *has_begun) {
  sem_post(has_begun);
  pthread_mutex_lock(&hosts_lock);
  pthread_mutex_unlock(&hosts_lock);
}

TEST(a_thread_allocates_on_while_another_sleeps_on_its_lock_outside_a_blocking_region) {
  if (is_sanitized()) skip();  // An emulator does not say what a thread waits for.
  sem_t has_begun;
  sem_init(&has_begun, 0, 0);
  pthread_mutex_lock(&hosts_lock);
  worker *waiter = start_worker(t, wait_for_lock_while_running, &has_begun);
  await(t, &has_begun);
  make_garbage(t, 5 * MIB);
  pthread_mutex_unlock(&hosts_lock);
  join_worker(t, waiter);
  assert_true(stats_of(t).pause_count > 0);
}

static atomic_bool dawdlers_may_end;

static void dawdle(ebb_thread *t, void *turns) {
  static atomic_uint started;
  unsigned gap_ms = 310 + 110 * started++;
  for (sem_post(turns); !dawdlers_may_end; ebb_safepoint(t)) usleep(gap_ms * 1000);
}

// They are never all at a safepoint within the time between two first respites.
TEST(threads_whose_safepoints_are_far_apart_are_stopped_in_the_end) {
  sem_t ready;
  worker *dawdlers[5];
  sem_init(&ready, 0, 0);
  for (size_t i = 0; i < COUNT_OF(dawdlers); i++) dawdlers[i] = start_worker(t, dawdle, &ready);
  for (size_t i = 0; i < COUNT_OF(dawdlers); i++) await(t, &ready);
  ebb_collect(t, EBB_COMPACT);
  dawdlers_may_end = true;
  for (size_t i = 0; i < COUNT_OF(dawdlers); i++) join_worker(t, dawdlers[i]);
  assert_int_equal(stats_of(t).compactions, 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
