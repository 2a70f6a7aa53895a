// A sleeping thread whose stack is too deep to scan in a pause. Its last variable is what the pause
// has not seen. No collector thread runs, so a held cycle stays as a test leaves it.
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

enum { PADDING_FRAMES = SLEEPER_WORDS_IN_PAUSE, LENGTH = 10 };

typedef struct sleeper {
  baton turns;
  worker *worker;
  node **variable;
  ebb_handle *watch;
  node *holder;  // A registered root, which the pause has seen empty.
  bool drops_frames_asleep, detaches_asleep, exits_asleep;
} sleeper;

static void sleep_deeply(ebb_thread *t, void *data) {
  static void *frames[PADDING_FRAMES][3];
  sleeper *s = data;
  node *list = new_list(t, LENGTH);
  EBB_ROOTS(t, list);
  s->variable = &list;
  s->watch = ebb_weak_handle_new(t, list);
  ebb_roots_mark shallow = ebb_roots_save(t);
  for (size_t i = 0; i < PADDING_FRAMES; i++) ebb_roots_push(t, frames[i], 1);
  ebb_blocking_enter(t);
  sem_post(&s->turns.to_test);
  sem_wait(&s->turns.to_worker);
  if (s->detaches_asleep) {
    ebb_detach(t);
    pthread_exit(NULL);
  }
  if (s->drops_frames_asleep) {
    ebb_roots_restore(t, shallow);
    memset(frames, 0xff, sizeof frames);
    sem_post(&s->turns.to_test);
    sem_wait(&s->turns.to_worker);
  }
  ebb_blocking_leave(t);
  ebb_roots_restore(t, shallow);
  if (list) s->holder = list;
}

static void start_sleeper(ebb_thread *t, sleeper *s, worker_body *body) {
  init_baton(&s->turns);
  assert_ok(ebb_root_add(t, &s->holder));
  s->worker = start_worker(t, body, s);
  await(t, &s->turns.to_test);
}

static void begin_marking(ebb_thread *t) {
  ebb_run_to(t, EBB_MARK_STARTED);
  assert_true(sleepers_are_left(ebb_heap_of(t)));
}

static void wake_and_join(ebb_thread *t, sleeper *s) {
  sem_post(&s->turns.to_worker);
  join_worker(t, s->worker);
}

static void expect_list_in_holder(ebb_thread *t, sleeper *s) {
  ebb_run_to(t, EBB_IDLE);
  assert_false(is_gone(t, s->watch));
  assert_true(is_whole_list(s->holder, LENGTH));
  assert_ok(ebb_root_remove(t, &s->holder));
}

TEST_WITH(BY_HAND, markers_scan_what_the_pause_left_and_evacuation_updates_it) {
  sleeper s = {0};
  start_sleeper(t, &s, sleep_deeply);
  uintptr_t before = disguised(*s.variable);
  begin_marking(t);
  ebb_run_to(t, EBB_IDLE);
  assert_int_not_equal(disguised(*s.variable), before);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND, a_thread_that_wakes_first_scans_its_own_stack) {
  sleeper s = {0};
  start_sleeper(t, &s, sleep_deeply);
  begin_marking(t);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND, so_does_one_whose_frames_end_while_it_is_blocked) {
  sleeper s = {.drops_frames_asleep = true};
  start_sleeper(t, &s, sleep_deeply);
  begin_marking(t);
  sem_post(&s.turns.to_worker);
  await(t, &s.turns.to_test);
  ebb_run_to(t, EBB_IDLE);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND, another_thread_may_take_a_sleepers_variable_with_a_barrier) {
  sleeper s = {0};
  start_sleeper(t, &s, sleep_deeply);
  begin_marking(t);
  s.holder = *s.variable;
  ebb_store(t, s.variable, NULL);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND, another_thread_may_leave_a_young_result_in_a_sleepers_variable) {
  sleeper s = {0};
  start_sleeper(t, &s, sleep_deeply);
  ebb_collect(t, EBB_YOUNG);
  *s.variable = new_list(t, LENGTH);
  s.watch = ebb_weak_handle_new(t, *s.variable);
  ebb_collect(t, EBB_YOUNG);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND, what_was_copied_from_a_sleeper_outlasts_its_detaching) {
  sleeper s = {.detaches_asleep = true};
  start_sleeper(t, &s, sleep_deeply);
  begin_marking(t);
  s.holder = *s.variable;
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

static size_t threads_that_pauses_visit(ebb_thread *t) {
  size_t count = 0;
  FOR_EACH_AWAKE(each, thread_of(t)->world) count++;
  return count;
}

static void sleep_and_then_store(ebb_thread *t, void *data) {
  sleeper *s = data;
  node *holder = new_node(t, 0);
  EBB_ROOTS(t, holder);
  ebb_blocking_enter(t);
  sem_post(&s->turns.to_test);
  sem_wait(&s->turns.to_worker);
  ebb_blocking_leave(t);
  ebb_store(t, &holder->left, new_list(t, LENGTH));
  ebb_collect(t, EBB_YOUNG);
  make_garbage(t, 64 * KIB);
  require(ebb_verify(t) == EBB_OK && is_whole_list(holder->left, LENGTH));
}

// The two tables of cards change places at each snapshot, so both parities are tried.
TEST_WITH(BY_HAND, pauses_pass_by_a_thread_that_has_slept_through_a_cycle_and_it_catches_up) {
  for (int cycles = 2; cycles <= 3; cycles++) {
    sleeper s = {0};
    start_sleeper(t, &s, sleep_and_then_store);
    assert_int_equal(threads_that_pauses_visit(t), 2);
    for (int i = 0; i < cycles + 1; i++) ebb_collect(t, EBB_YOUNG);
    assert_int_equal(threads_that_pauses_visit(t), 1);
    wake_and_join(t, &s);
    assert_ok(ebb_root_remove(t, &s.holder));
  }
}

// A conservative scan goes from the base, so the newest frame is the last.
__attribute__((noinline)) static void sleep_with_a_bare_pointer(ebb_thread *t, sleeper *s) {
  node *volatile list = new_list(t, LENGTH);
  s->watch = ebb_weak_handle_new(t, list);
  s->variable = (node **)&list;
  ebb_blocking_enter(t);
  sem_post(&s->turns.to_test);
  sem_wait(&s->turns.to_worker);
  if (s->exits_asleep) pthread_exit(NULL);
  ebb_blocking_leave(t);
  s->holder = list;
}

static void sleep_under_a_large_frame(ebb_thread *t, void *s) {
  uintptr_t padding[2 * SLEEPER_WORDS_IN_PAUSE] = {0};
  ebb_keep_alive(padding);
  sleep_with_a_bare_pointer(t, s);
  ebb_keep_alive(padding);
}

TEST_WITH(BY_HAND " stacks=conservative", a_conservative_stack_is_scanned_in_parts_too) {
  skip_if_sanitized();  // ASan keeps the large frame elsewhere.
  sleeper s = {0};
  start_sleeper(t, &s, sleep_under_a_large_frame);
  begin_marking(t);
  ebb_run_to(t, EBB_IDLE);
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

TEST_WITH(BY_HAND " stacks=conservative", and_is_finished_before_its_thread_ends) {
  skip_if_sanitized();
  sleeper s = {.exits_asleep = true};
  start_sleeper(t, &s, sleep_under_a_large_frame);
  begin_marking(t);
  s.holder = *s.variable;
  wake_and_join(t, &s);
  expect_list_in_holder(t, &s);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
