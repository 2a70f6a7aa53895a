// Monitors: exclusion, waiting and interrupts, on objects that move.
#include "support/support.h"

#define MILLISECOND INT64_C(1000000)

typedef struct shared {
  baton turns;
  ebb_handle *lock;
  ebb_thread *other;
  ebb_status outcome;
} shared;

static void *lock_of(ebb_thread *t, const shared *s) { return ebb_handle_get(t, s->lock); }

static void share_a_lock(ebb_thread *t, shared *s) {
  init_baton(&s->turns);
  s->lock = ebb_handle_new(t, new_node(t, 0));
}

static void try_once(ebb_thread *t, void *data) {
  shared *s = data;
  require(!ebb_monitor_is_held(t, lock_of(t, s)));
  require(ebb_monitor_exit(t, lock_of(t, s)) == EBB_ESTATE);
  s->outcome = ebb_monitor_try_enter(t, lock_of(t, s));
  if (s->outcome == EBB_OK) require(ebb_monitor_exit(t, lock_of(t, s)) == EBB_OK);
}

static ebb_status try_on_another_thread(ebb_thread *t, shared *s) {
  run_workers(t, 1, try_once, s);
  return s->outcome;
}

TEST(a_monitor_is_held_until_it_is_left_as_often_as_it_was_entered) {
  enum { DEPTH = 1000 };
  shared s;
  share_a_lock(t, &s);
  for (int i = 0; i < DEPTH; i++)
    assert_ok((i % 2 ? ebb_monitor_try_enter : ebb_monitor_enter)(t, lock_of(t, &s)));
  compact_everything(t);
  for (int i = 1; i < DEPTH; i++) assert_ok(ebb_monitor_exit(t, lock_of(t, &s)));
  assert_true(ebb_monitor_is_held(t, lock_of(t, &s)));
  assert_int_equal(try_on_another_thread(t, &s), EBB_ETIMEOUT);
  assert_ok(ebb_monitor_exit(t, lock_of(t, &s)));
  assert_false(ebb_monitor_is_held(t, lock_of(t, &s)));
  assert_int_equal(try_on_another_thread(t, &s), EBB_OK);
}

TEST(many_monitors_can_be_held_and_left_in_any_order) {
  enum { COUNT = 2000 };
  node **locks = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, locks);
  for (size_t i = 0; i < COUNT; i++) assert_ok(ebb_monitor_enter(t, locks[i]));
  compact_everything(t);
  for (size_t i = 0; i < COUNT; i++) assert_ok(ebb_monitor_exit(t, locks[i * 7 % COUNT]));
  for (size_t i = 0; i < COUNT; i++) assert_false(ebb_monitor_is_held(t, locks[i]));
}

TEST(using_a_monitor_that_is_not_held_fails_and_changes_nothing) {
  node *lock = new_node(t, 0);
  EBB_ROOTS(t, lock);
  assert_int_equal(ebb_monitor_exit(t, lock), EBB_ESTATE);
  assert_error(EBB_ESTATE, "monitor");
  assert_int_equal(ebb_monitor_wait(t, lock, EBB_FOREVER), EBB_ESTATE);
  assert_int_equal(ebb_monitor_notify(t, lock), EBB_ESTATE);
  assert_int_equal(ebb_monitor_notify_all(t, lock), EBB_ESTATE);
  assert_ok(ebb_monitor_enter(t, lock));
  assert_ok(ebb_monitor_notify(t, lock));
  assert_ok(ebb_monitor_exit(t, lock));
  assert_false(ebb_monitor_is_held(t, lock));
}

TEST_IN_EVERY_MODE("", an_object_whose_monitor_is_owned_is_a_root) {
  build_graph(t, "w(A), A -> B");
  assert_ok(ebb_monitor_enter(t, named("A")));
  collect_graph();
  expect_fired("");
  assert_ok(ebb_monitor_exit(t, named("A")));
  collect_graph();
  expect_fired("w");
}

enum { INCREMENTS = 5000 };

static void increment_under_the_lock(ebb_thread *t, void *data) {
  node *lock = lock_of(t, data);
  EBB_ROOTS(t, lock);
  for (size_t i = 0; i < INCREMENTS; i++) {
    require(ebb_monitor_enter(t, lock) == EBB_OK);
    size_t count = lock->number;
    make_garbage(t, 500);
    if (i % 1000 == 0) collect_fully(t);
    lock->number = count + 1;
    require(ebb_monitor_exit(t, lock) == EBB_OK);
  }
}

TEST_IN_EVERY_MODE("", a_contended_monitor_excludes_while_its_object_moves) {
  shared s;
  share_a_lock(t, &s);
  run_workers(t, 4, increment_under_the_lock, &s);
  assert_int_equal(((node *)lock_of(t, &s))->number, 4 * INCREMENTS);
}

TEST(a_wait_that_times_out_owns_the_monitor_as_deeply_as_before) {
  node *lock = new_node(t, 0);
  EBB_ROOTS(t, lock);
  assert_ok(ebb_monitor_enter(t, lock));
  assert_ok(ebb_monitor_enter(t, lock));
  assert_int_equal(ebb_monitor_wait(t, lock, MILLISECOND), EBB_ETIMEOUT);
  assert_ok(ebb_monitor_exit(t, lock));
  assert_ok(ebb_monitor_exit(t, lock));
  assert_int_equal(ebb_monitor_exit(t, lock), EBB_ESTATE);
}

// Counts in the lock's number the waits that have ended.
static void wait_on_the_lock(ebb_thread *t, void *data) {
  shared *s = data;
  node *lock = lock_of(t, s);
  EBB_ROOTS(t, lock);
  require(ebb_monitor_enter(t, lock) == EBB_OK && ebb_monitor_enter(t, lock) == EBB_OK);
  s->other = t;
  sem_post(&s->turns.to_test);
  s->outcome = ebb_monitor_wait(t, lock, EBB_FOREVER);
  lock->number++;
  require(ebb_monitor_exit(t, lock) == EBB_OK && ebb_monitor_exit(t, lock) == EBB_OK);
  sem_post(&s->turns.to_test);
}

// Returns once the waiter has given the monitor up.
static worker *start_waiter(ebb_thread *t, shared *s) {
  worker *started = start_worker(t, wait_on_the_lock, s);
  await(t, &s->turns.to_test);
  assert_ok(ebb_monitor_enter(t, lock_of(t, s)));
  assert_ok(ebb_monitor_exit(t, lock_of(t, s)));
  return started;
}

static void notify(ebb_thread *t, shared *s, ebb_status (*how)(ebb_thread *, void *)) {
  assert_ok(ebb_monitor_enter(t, lock_of(t, s)));
  assert_ok(how(t, lock_of(t, s)));
  assert_ok(ebb_monitor_exit(t, lock_of(t, s)));
}

TEST_IN_EVERY_MODE("", notify_wakes_one_waiter_and_notify_all_the_rest_after_a_move) {
  shared s;
  share_a_lock(t, &s);
  worker *waiters[3];
  for (size_t i = 0; i < 3; i++) waiters[i] = start_waiter(t, &s);
  collect_fully(t);
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > 0);
  notify(t, &s, ebb_monitor_notify);
  await(t, &s.turns.to_test);
  collect_fully(t);
  assert_int_equal(((node *)lock_of(t, &s))->number, 1);
  notify(t, &s, ebb_monitor_notify_all);
  for (size_t i = 0; i < 3; i++) join_worker(t, waiters[i]);
  assert_int_equal(((node *)lock_of(t, &s))->number, 3);
  assert_int_equal(s.outcome, EBB_OK);
}

TEST(an_interrupted_wait_owns_the_monitor_again) {
  shared s;
  share_a_lock(t, &s);
  worker *waiter = start_waiter(t, &s);
  ebb_interrupt(s.other);
  join_worker(t, waiter);
  assert_int_equal(s.outcome, EBB_EINTERRUPTED);
}

TEST(an_interrupt_that_comes_first_ends_the_next_wait) {
  node *lock = new_node(t, 0);
  EBB_ROOTS(t, lock);
  ebb_interrupt(t);
  assert_ok(ebb_monitor_enter(t, lock));
  assert_int_equal(ebb_monitor_wait(t, lock, EBB_FOREVER), EBB_EINTERRUPTED);
  assert_int_equal(ebb_monitor_wait(t, lock, 0), EBB_ETIMEOUT);
  assert_ok(ebb_monitor_exit(t, lock));
}

static void enter_and_never_leave(ebb_thread *t, void *data) {
  shared *s = data;
  sem_post(&s->turns.to_test);
  require(ebb_monitor_enter(t, lock_of(t, s)) == EBB_OK);
  require(ebb_monitor_enter(t, lock_of(t, s)) == EBB_OK);
  ((node *)lock_of(t, s))->number++;
}

TEST(a_thread_blocked_on_a_monitor_delays_no_collection) {
  shared s;
  share_a_lock(t, &s);
  assert_ok(ebb_monitor_enter(t, lock_of(t, &s)));
  worker *blocked = start_worker(t, enter_and_never_leave, &s);
  await(t, &s.turns.to_test);
  compact_everything(t);
  assert_int_equal(((node *)lock_of(t, &s))->number, 0);
  assert_ok(ebb_monitor_exit(t, lock_of(t, &s)));
  join_worker(t, blocked);
  assert_int_equal(((node *)lock_of(t, &s))->number, 1);
}

TEST(detaching_releases_the_monitors_that_a_thread_holds) {
  shared s;
  share_a_lock(t, &s);
  run_workers(t, 4, enter_and_never_leave, &s);
  assert_ok(ebb_monitor_try_enter(t, lock_of(t, &s)));
  assert_int_equal(((node *)lock_of(t, &s))->number, 4);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
