// One OS thread in several heaps, and one ebb_thread on several OS threads.
#include <stdatomic.h>
#include <unistd.h>

#include "precise/collect.h"
#include "support/support.h"

#include "guide/scheduler.h"

static bool is_running(ebb_thread *t) { return thread_is_running(thread_of(t)); }

// ---- Callbacks in a blocking region

TEST(a_callback_runs_in_its_heap_whichever_heap_the_region_is_of) {
  ebb_thread *second = open_heap("");
  ebb_blocking_enter(t);
  assert_false(is_running(second));
  assert_ptr_equal(ebb_attach(ebb_heap_of(second)), second);
  assert_true(is_running(second));
  assert_false(is_running(t));
  ebb_detach(second);
  compact_on_another_thread(ebb_heap_of(second));
  ebb_blocking_leave(t);
  assert_true(is_running(second) && is_running(t));
  close_heap(second);
}

TEST(what_is_done_to_a_third_heap_inside_a_region_leaves_the_second_parked) {
  ebb_thread *second = open_heap("");
  ebb_blocking_enter(t);
  ebb_thread *third = open_heap("");
  assert_true(is_running(third));
  ebb_heap *heap = ebb_heap_of(third);
  ebb_detach(third);
  assert_false(is_running(second));
  assert_ok(ebb_census_write(heap, NULL_DEVICE));
  ebb_heap_destroy(heap);
  assert_false(is_running(second));
  ebb_blocking_leave(t);
  close_heap(second);
}

TEST(a_region_that_is_left_during_a_callback_is_not_entered_again) {
  ebb_blocking_enter(t);
  ebb_thread *second = open_heap("");
  ebb_blocking_leave(t);
  close_heap(second);
  assert_true(is_running(t));
}

TEST(a_callback_within_another_heaps_callback_blocks_only_its_own_thread_again) {
  ebb_blocking_enter(t);
  ebb_thread *second = open_heap("");
  assert_true(is_running(ebb_attach(ebb_heap_of(t))));
  ebb_detach(t);
  assert_true(is_running(second) && !is_running(t));
  close_heap(second);
  ebb_blocking_leave(t);
}

TEST(detaching_in_ones_own_region_ends_the_region) {
  ebb_thread *second = open_heap("");
  ebb_blocking_enter(second);
  close_heap(second);
  assert_true(is_running(t));
}

// ---- Reports, and heaps that come and go

static atomic_bool holds_the_registry, has_moved_on;

// Only now can the other thread finish making its heap.
static void trace_table(ebb_visitor *, void *) {
  if (!atomic_exchange(&holds_the_registry, false)) return;
  claim_release(&registry_get()->claim);
  for (int i = 0; i < 50 && !has_moved_on; i++) usleep(1000);  // Time to do wrong.
  require(!has_moved_on);
}
static const ebb_type table_type = {EBB_LAYOUT(node), .trace = trace_table};

static void *count_while_it_is_still(void *heap) {
  while (!SEQ_LOAD(((ebb_heap *)heap)->world.still_threads)) usleep(100);
  require(ebb_census_write(heap, NULL_DEVICE) == EBB_OK);
  return NULL;
}

TEST(a_census_never_meets_a_thread_that_has_moved_on_from_making_a_heap) {
  void *table = ebb_new(t, &table_type);
  EBB_ROOTS(t, table);
  claim_take(&registry_get()->claim);
  holds_the_registry = true;
  pthread_t id = start_bare_thread(count_while_it_is_still, ebb_heap_of(t));
  ebb_heap *other = ebb_heap_create_from_text("heap_max=1M");
  has_moved_on = true;
  ebb_blocking_enter(t);
  join_bare_thread(id);
  ebb_blocking_leave(t);
  ebb_heap_destroy(other);
}

static void count_the_other_heap(ebb_thread *t, void *other) {
  for (size_t i = 0; i < scaled(500); i++) {
    node *unrooted = new_node(t, i);
    require(ebb_census_write(other, NULL_DEVICE) == EBB_OK);
    require(ebb_is_young(t, unrooted) && unrooted->number == i);
  }
}

static void collect_often(ebb_thread *t, void *) {
  for (size_t i = 0; i < scaled(500); i++) ebb_collect(t, EBB_YOUNG);
}

TEST(threads_may_count_each_others_heaps_and_nothing_moves_under_them) {
  ebb_thread *second = open_heap("");
  worker *workers[] = {start_worker(t, count_the_other_heap, ebb_heap_of(second)),
                       start_worker(second, count_the_other_heap, ebb_heap_of(t)),
                       start_worker(t, collect_often, NULL),
                       start_worker(second, collect_often, NULL)};
  for (size_t i = 0; i < COUNT_OF(workers); i++) join_worker(t, workers[i]);
  close_heap(second);
}

static sem_t has_begun;

static void collect_once_closing(ebb_thread *t, void *, void *other) {
  sem_post(&has_begun);
  ebb_blocking_enter(t);
  while (!SEQ_LOAD(ebb_heap_of(t)->is_closing)) sched_yield();
  ebb_thread *callback = ebb_attach(other);
  compact_everything(callback);
  ebb_detach(callback);
  ebb_blocking_leave(t);
}

TEST(a_heap_may_be_destroyed_while_its_finalizer_collects_another) {
  require(sem_init(&has_begun, 0, 0) == 0);
  ebb_thread *doomed = open_heap("");
  ebb_heap *heap = ebb_heap_of(doomed);
  assert_ok(ebb_finalizer_add(doomed, new_node(doomed, 0), collect_once_closing, ebb_heap_of(t)));
  ebb_collect(doomed, EBB_FULL);
  await(doomed, &has_begun);
  ebb_detach(doomed);
  ebb_heap_destroy(heap);
  assert_int_equal(stats_of(t).compactions, 1);
}

// ---- Moving between OS threads

enum { TASKS = 6, POOL = 4 };

typedef struct {
  pthread_mutex_t mutex;
  ebb_thread *ready[TASKS];
  size_t first, count, slices_left;
  ebb_heap *other;
  bool hands_off;
  pthread_barrier_t all_done;
} scheduler;

static void put_task(scheduler *s, ebb_thread *t) {
  pthread_mutex_lock(&s->mutex);
  s->ready[(s->first + s->count++) % TASKS] = t;
  pthread_mutex_unlock(&s->mutex);
}

static ebb_thread *take_task(scheduler *s, size_t *slice) {
  pthread_mutex_lock(&s->mutex);
  ebb_thread *t = NULL;
  if ((*slice = s->slices_left)) {
    s->slices_left--;
    s->count--;
    t = s->ready[s->first++ % TASKS];
  }
  pthread_mutex_unlock(&s->mutex);
  if (t) ebb_blocking_leave(t);
  return t;
}

static void *run_tasks(void *argument) {
  scheduler *s = argument;
  size_t slice = 0;
  for (ebb_thread *t; (t = take_task(s, &slice));) {
    require(ebb_current(ebb_heap_of(t)) == t);
    require(is_whole_list(new_list(t, 20), 20));
    if (slice % 16 == 0) ebb_collect(t, EBB_YOUNG);
    ebb_heap *heap = ebb_heap_of(t);
    if (s->hands_off)
      task_suspend(t);
    else
      ebb_blocking_enter(t);
    put_task(s, t);
    // Another OS thread may be taking the task up, while this one uses another heap, or the same.
    ebb_thread *callback = ebb_attach(slice % 2 ? s->other : heap);
    require(is_whole_list(new_list(callback, 20), 20));
    if (slice % 64 == 1) ebb_collect(callback, EBB_YOUNG);
    ebb_detach(callback);
  }
  pthread_barrier_wait(&s->all_done);
  pthread_barrier_wait(&s->all_done);
  return NULL;
}

static void schedule_tasks(bool hands_off) {
  scheduler s = {PTHREAD_MUTEX_INITIALIZER, .slices_left = scaled(40000), .hands_off = hands_off};
  ebb_heap *heap = ebb_heap_create(NULL);
  s.other = ebb_heap_create(NULL);
  for (size_t i = 0; i < TASKS; i++) put_task(&s, task_create(heap));
  assert_null(ebb_current(heap));
  pthread_barrier_init(&s.all_done, NULL, POOL + 1);
  pthread_t pool[POOL];
  for (size_t i = 0; i < POOL; i++) pool[i] = start_bare_thread(run_tasks, &s);
  pthread_barrier_wait(&s.all_done);
  for (size_t i = 0; i < TASKS && !hands_off; i++) ebb_detach(s.ready[i]);
  pthread_barrier_wait(&s.all_done);
  for (size_t i = 0; i < POOL; i++) join_bare_thread(pool[i]);
  for (size_t i = 0; i < TASKS && hands_off; i++) ebb_detach(s.ready[i]);
  assert_true(ebb_heap_stats(heap).young_collections > 100);
  ebb_heap_destroy(s.other);
  ebb_heap_destroy(heap);
}

TEST_WITHOUT_HEAP(blocked_threads_move_among_os_threads_that_go_on_using_ebb) {
  schedule_tasks(false);
}

TEST_WITHOUT_HEAP(threads_that_are_handed_off_outlive_the_os_threads_that_ran_them) {
  schedule_tasks(true);
}

TEST(a_task_may_make_another) {
  ebb_thread *child = task_spawn(t);
  assert_ptr_not_equal(child, t);
  assert_true(is_running(t) && !is_running(child));
  ebb_detach(child);
}

TEST(handing_a_task_off_goes_back_to_the_region_in_which_it_was_taken_up) {
  ebb_thread *task = task_spawn(t), *second = open_heap("");
  ebb_blocking_enter(t);
  ebb_blocking_leave(task);
  task_suspend(task);
  assert_false(is_running(second));
  ebb_blocking_leave(t);
  assert_true(is_running(second));
  close_heap(second);
  ebb_detach(task);
}

TEST(a_region_inside_a_callback_does_not_hide_the_one_around_it) {
  ebb_thread *second = open_heap("");
  ebb_blocking_enter(second);
  ebb_attach(ebb_heap_of(t));
  ebb_blocking_enter(t);
  ebb_blocking_leave(t);
  ebb_detach(t);
  close_heap(second);
  assert_true(is_running(t));
}

static ebb_thread *made_task;

static void *make_a_task(void *heap) { return made_task = task_create(heap); }

TEST_WITH("stacks=conservative", a_task_that_is_handed_off_has_no_view_of_its_makers_stack) {
  ebb_blocking_enter(t);
  join_bare_thread(start_bare_thread(make_a_task, ebb_heap_of(t)));
  ebb_blocking_leave(t);
  const stack_view *view = &stacks_of(thread_of(made_task))->parked.view;
  assert_int_equal(view->high - view->low, view->copied * sizeof(word));
  ebb_detach(made_task);
}

static atomic_bool is_taken;

static void *take_up_and_give_back(void *t) {
  ebb_blocking_leave(t);
  is_taken = true;
  task_suspend(t);
  return NULL;
}

TEST(a_thread_that_a_callback_has_borrowed_stays_though_the_callback_blocks) {
  ebb_blocking_enter(t);
  ebb_attach(ebb_heap_of(t));
  ebb_blocking_enter(t);
  pthread_t id = start_bare_thread(take_up_and_give_back, t);
  for (int i = 0; i < 20 && !is_taken; i++) usleep(1000);  // Time to do wrong.
  require(!is_taken);
  ebb_blocking_leave(t);
  ebb_detach(t);
  join_bare_thread(id);
  ebb_blocking_leave(t);
  assert_true(is_taken);
}

// ---- A thread that waits for a lock outside a region

static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;

static void want_the_lock(ebb_thread *, void *wants) {
  *(atomic_bool *)wants = true;
  pthread_mutex_lock(&host_lock);
  pthread_mutex_unlock(&host_lock);
}

static void collect_once(ebb_thread *t, void *unused) { (void)unused, ebb_collect(t, EBB_YOUNG); }

TEST(a_stop_lets_the_holder_of_a_lock_run_that_a_late_thread_waits_for) {
  skip_if_sanitized();  // An emulator's system calls are not those that it shows.
  atomic_bool wants = false;
  pthread_mutex_lock(&host_lock);
  worker *waiter = start_worker(t, want_the_lock, &wants);
  while (!wants) ebb_safepoint(t);
  worker *collector = start_worker(t, collect_once, NULL);
  while (claim_read(&thread_of(t)->world->claim) != CLAIM_MOVE) sched_yield();
  ebb_safepoint(t);
  pthread_mutex_unlock(&host_lock);
  join_worker(t, waiter);
  join_worker(t, collector);
  assert_int_equal(stats_of(t).young_collections, 1);
}

static void *leave_anothers(void *t) {
  ebb_blocking_leave(t);
  return NULL;
}

static void take_a_running_thread(ebb_thread *t) {
  join_bare_thread(start_bare_thread(leave_anothers, t));
}

TEST_WITHOUT_HEAP(only_a_blocked_thread_may_move) {
  expect_abort("", take_a_running_thread, "another thread's ebb_thread");
  expect_abort("", ebb_hand_off, "outside a blocking region");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
