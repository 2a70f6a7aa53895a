// Threads that end at awkward moments: by cancellation, by pthread_exit, or in a blocking region.
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

#define APART __attribute__((noinline))

typedef struct {
  ebb_heap *heap;
  ebb_thread *t;
  baton turns;
  bool exits;               // Or it waits to be cancelled.
  void (*in_region)(void);  // Before that, or NULL.
  bool has_raw_frame;
  node *held;  // As the thread last saw it.
  ebb_handle *watch;
} victim;

static void start_victim(victim *v, ebb_thread *t, pthread_t *id, void *(*body)(void *)) {
  v->heap = ebb_heap_of(t);
  init_baton(&v->turns);
  *id = start_bare_thread(body, v);
  await(t, &v->turns.to_test);
}

static void *join_victim(ebb_thread *t, pthread_t id) {
  ebb_blocking_enter(t);
  void *result = join_bare_thread(id);
  ebb_blocking_leave(t);
  return result;
}

// Whatever reads a frame here afterwards follows a wild pointer.
APART static void overwrite_dead_frames(void) {
  volatile uintptr_t words[1024];
  for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = 8;
}

#ifndef _WIN32  // It has no cleanup handlers, keys or cancellation: see windows_test.c.
APART static void end_in_a_region(victim *v) {
  make_garbage(v->t, KIB);
  node *list = new_list(v->t, 10);
  EBB_ROOTS(v->t, list);
  v->held = list;
  v->watch = ebb_weak_handle_new(v->t, list);
  void *raw_frame[3];
  if (v->has_raw_frame) ebb_roots_push(v->t, raw_frame, 1);
  ebb_blocking_enter(v->t);
  sem_post(&v->turns.to_test);
  if (v->in_region) v->in_region();
  if (v->has_raw_frame) ebb_roots_restore(v->t, ebb_roots_save(v->t));
  if (v->exits) pthread_exit(PTHREAD_CANCELED);
  for (;; sched_yield()) pthread_testcancel();  // ThreadSanitizer loses one that is asleep.
}

static void let_the_test_collect(victim *v) {
  overwrite_dead_frames();
  sem_post(&v->turns.to_test);
  sem_wait(&v->turns.to_worker);
}

static void collect_during_cleanup(ebb_thread *t, void *(*body)(void *), bool exits) {
  victim v = {.exits = exits};
  pthread_t id;
  start_victim(&v, t, &id, body);
  if (!exits) pthread_cancel(id);
  await(t, &v.turns.to_test);
  compact_everything(t);
  sem_post(&v.turns.to_worker);
  assert_ptr_equal(join_victim(t, id), PTHREAD_CANCELED);
  ebb_collect(t, EBB_FULL);
  assert_true(is_gone(t, v.watch));
}

static void use_what_the_frames_held(void *argument) {
  victim *v = argument;
  let_the_test_collect(v);
  ebb_blocking_leave(v->t);
  require(is_whole_list(ebb_handle_get(v->t, v->watch), 10));
  make_garbage(v->t, KIB);
  compact_everything(v->t);
  ebb_detach(v->t);
}

static void *end_under_a_handler(void *argument) {
  victim *v = argument;
  v->t = ebb_attach(v->heap);
  pthread_cleanup_push(use_what_the_frames_held, v);
  end_in_a_region(v);
  pthread_cleanup_pop(false);
  return NULL;
}

TEST(a_thread_that_is_cancelled_in_a_region_leaves_no_dead_frames_to_scan) {
  collect_during_cleanup(t, end_under_a_handler, false);
}

TEST(a_thread_that_exits_in_a_region_leaves_no_dead_frames_to_scan) {
  collect_during_cleanup(t, end_under_a_handler, true);
}

// What a library may do in a region, knowing nothing of ebb.

APART static void jump_within_itself(void) {
  jmp_buf here;
  if (!setjmp(here)) longjmp(here, 1);
}

static void do_nothing(void *) {}

APART static void exit_under_its_own_handler(void) {
  pthread_cleanup_push(do_nothing, NULL);
  pthread_exit(PTHREAD_CANCELED);
  pthread_cleanup_pop(false);
}

static void *jump_and_end(void *argument) {
  ((victim *)argument)->in_region = jump_within_itself;
  return end_under_a_handler(argument);
}

TEST(so_does_one_in_which_a_library_has_used_longjmp) {
  collect_during_cleanup(t, jump_and_end, true);
}

static void *end_under_two_handlers(void *argument) {
  ((victim *)argument)->in_region = exit_under_its_own_handler;
  return end_under_a_handler(argument);
}

TEST(so_does_one_that_ends_under_a_handler_of_a_library) {
  collect_during_cleanup(t, end_under_two_handlers, true);
}

static void *jump_over_a_raw_frame_and_end(void *argument) {
  ((victim *)argument)->has_raw_frame = true;
  return jump_and_end(argument);
}

TEST(so_does_one_whose_newest_frame_has_no_spare_words) {
  collect_during_cleanup(t, jump_over_a_raw_frame_and_end, true);
}

// The handler is pushed in one region, which is left before the thread ends in the next.
static void *end_under_a_crossed_handler(void *argument) {
  victim *v = argument;
  v->t = ebb_attach(v->heap);
  void *outer = NULL;
  EBB_ROOTS(v->t, outer);
  ebb_blocking_enter(v->t);
  pthread_cleanup_push(use_what_the_frames_held, v);
  ebb_blocking_leave(v->t);
  end_in_a_region(v);
  pthread_cleanup_pop(false);
  return NULL;
}

TEST(cleanup_handlers_need_not_nest_with_regions) {
  collect_during_cleanup(t, end_under_a_crossed_handler, true);
}

APART static void end_in_a_callback(victim *v, ebb_heap *other) {
  node *list = new_list(v->t, 10);
  EBB_ROOTS(v->t, list);
  v->watch = ebb_weak_handle_new(v->t, list);
  ebb_blocking_enter(v->t);
  ebb_attach(other);
  sem_post(&v->turns.to_test);
  pthread_exit(PTHREAD_CANCELED);
}

static ebb_heap *second_heap;

static void *end_while_running_in_another_heap(void *argument) {
  victim *v = argument;
  v->t = ebb_attach(v->heap);
  pthread_cleanup_push(use_what_the_frames_held, v);
  end_in_a_callback(v, second_heap);
  pthread_cleanup_pop(false);
  return NULL;
}

TEST(a_thread_may_end_while_it_is_blocked_in_one_heap_and_running_in_another) {
  second_heap = ebb_heap_create(NULL);
  collect_during_cleanup(t, end_while_running_in_another_heap, true);
  ebb_heap_destroy(second_heap);
}

APART static void block_under_a_frame(ebb_thread *t) {
  void *nothing = NULL;
  EBB_ROOTS(t, nothing);
  ebb_blocking_enter(t);
  ebb_blocking_leave(t);
}

APART static void use_the_second_heap(void) {
  block_under_a_frame(ebb_attach(second_heap));
  overwrite_dead_frames();
}

static void *end_after_a_region_in_another_heap(void *argument) {
  ((victim *)argument)->in_region = use_the_second_heap;
  return end_under_a_handler(argument);
}

TEST(the_notice_of_its_end_outlasts_the_frames_of_a_callback) {
  second_heap = ebb_heap_create(NULL);
  collect_during_cleanup(t, end_after_a_region_in_another_heap, true);
  ebb_heap_destroy(second_heap);
}
#endif

// ---- A jump is no exit

#ifdef __GLIBC__
static jmp_buf back;

static void jump_back(int number) { (void)number, _longjmp(back, 1); }

// The signal's stack lies below malloc's memory, and the thread's own above it.
TEST(a_jump_between_stacks_inside_a_region_keeps_the_roots) {
  skip_if_sanitized();
  static char other_stack[64 * KIB];
  node *list = new_list(t, 10);
  EBB_ROOTS(t, list);
  ebb_handle *watch = ebb_weak_handle_new(t, list);
  sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
  struct sigaction action = {.sa_handler = jump_back, .sa_flags = SA_ONSTACK | SA_NODEFER};
  sigaction(SIGUSR1, &action, NULL);
  static void *frame[16];  // Off the stack, so the notice has to lie in malloc's memory.
  *ebb_roots_push(t, frame, 1) = NULL;
  ebb_blocking_enter(t);
  if (!_setjmp(back)) (void)raise(SIGUSR1);
  ebb_blocking_leave(t);
  assert_ptr_equal(t->roots, frame);
  t->roots = frame[0];
  compact_everything(t);
  assert_true(ebb_handle_refers_to(t, watch, list));
}
#endif

// ---- A block with roots that ends inside a region

static atomic_bool has_left_the_block;
static bool left_during_the_pause;

APART static void leave_a_block_in_a_region(victim *v) {
  node *list = new_list(v->t, 10);
  EBB_ROOTS(v->t, list);
  ebb_blocking_enter(v->t);
  sem_post(&v->turns.to_test);
  sem_wait(&v->turns.to_worker);
}

static void *return_in_a_region(void *argument) {
  victim *v = argument;
  v->t = ebb_attach(v->heap);
  leave_a_block_in_a_region(v);
  has_left_the_block = true;
  overwrite_dead_frames();
  return NULL;
}

static void let_it_try_to_leave(ebb_visitor *, void *argument) {
  sem_post(&((victim *)argument)->turns.to_worker);
  for (int i = 0; i < 20 && !has_left_the_block; i++) usleep(1000);  // Time to do wrong.
  left_during_the_pause |= has_left_the_block;
}

TEST(a_block_that_ends_in_a_region_waits_for_a_pause_that_is_reading_it) {
  victim v = {0};
  pthread_t id;
  start_victim(&v, t, &id, return_in_a_region);
  assert_ok(ebb_root_callback_add(t, let_it_try_to_leave, &v));
  new_node(t, 0);
  ebb_collect(t, EBB_YOUNG);
  assert_ok(ebb_root_callback_remove(t, let_it_try_to_leave, &v));
  join_victim(t, id);
  assert_true(has_left_the_block);
  assert_false(left_during_the_pause);
}

#ifndef _WIN32
// ---- The host's key destructors

static pthread_key_t key;
static int rounds_to_wait;

static void wind_up(void *argument) {
  victim *v = argument;
  if (rounds_to_wait) {
    if (--rounds_to_wait == 0) v->held = NULL;
    require(pthread_setspecific(key, v) == 0);
    return;
  }
  if (v->held) {  // It is the first round, in which the thread is still attached.
    let_the_test_collect(v);
    require(ebb_attach(v->heap) == v->t);
    require(is_whole_list(new_list(v->t, 100), 100));
    compact_everything(v->t);
    ebb_detach(v->t);
  }
  ebb_detach(v->t);
}

APART static void exit_with_a_frame(victim *v) {
  node *list = v->held = new_list(v->t, 10);
  EBB_ROOTS(v->t, list);
  v->watch = ebb_weak_handle_new(v->t, list);
  sem_post(&v->turns.to_test);
  pthread_exit(PTHREAD_CANCELED);
}

static void *leave_it_to_a_key(void *argument) {
  victim *v = argument;
  v->t = ebb_attach(v->heap);
  require(pthread_setspecific(key, v) == 0);
  exit_with_a_frame(v);
  return NULL;
}

TEST(a_key_destructor_may_block_use_the_heap_and_detach) {
  require(pthread_key_create(&key, wind_up) == 0);
  collect_during_cleanup(t, leave_it_to_a_key, true);
  pthread_key_delete(key);
}

TEST(a_key_destructor_may_detach_after_ebb_has) {
  require(pthread_key_create(&key, wind_up) == 0);
  rounds_to_wait = 2;
  victim v = {0};
  pthread_t id;
  start_victim(&v, t, &id, leave_it_to_a_key);
  join_victim(t, id);
  pthread_key_delete(key);
  assert_int_equal(rounds_to_wait, 0);
}

// ---- A cancellation that is pending

static atomic_size_t host_calls;

static void test_for_cancellation(void) {
  pthread_testcancel();
  host_calls++;
}

static void release(void *unused) { (void)unused, test_for_cancellation(); }
static void visit(ebb_visitor *v, void *unused) { (void)v, release(unused); }
static void listen(const ebb_event *e, void *unused) { (void)e, release(unused); }
static size_t name_frames(ebb_thread *t, ebb_frame *frames, size_t most, void *unused) {
  (void)t, (void)frames, (void)most, release(unused);
  return 0;
}
static const ebb_type testing_type = {EBB_LAYOUT(node), .trace = visit, .destructor = release};

static void use_everything(ebb_thread *t) {
  ebb_heap *heap = ebb_heap_of(t);
  ebb_on_event(heap, listen, NULL);
  ebb_profile_frames(heap, name_frames, NULL);
  require(ebb_root_callback_add(t, visit, NULL) == EBB_OK);
  node *kept = ebb_new(t, &testing_type);
  EBB_ROOTS(t, kept);
  ebb_side_table *table = ebb_side_table_create(t, release);
  require(ebb_side_table_put(t, table, kept, table) == EBB_OK);
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    ebb_new(t, &testing_type);
    ebb_run_to(t, phase);
    ebb_will_change(t, kept);
  }
  new_bytes(t, 5 * MIB);
  compact_everything(t);
  ebb_side_table_destroy(t, table);
  require(ebb_monitor_enter(t, kept) == EBB_OK && ebb_monitor_wait(t, kept, 1000) == EBB_ETIMEOUT);
  require(!ebb_census_write(heap, NULL_DEVICE) && !ebb_why_alive_write(kept, NULL_DEVICE));
  require(!ebb_snapshot_write(t, NULL_DEVICE) && !ebb_profile_write(t, NULL_DEVICE));
}

static void *work_though_cancelled(void *has_finished) {
  pthread_cancel(pthread_self());
  ebb_thread *t = open_heap("stacks=conservative log=" NULL_DEVICE " timeline=" NULL_DEVICE
                            " profile=" NULL_DEVICE " profile_rate=1");
  use_everything(t);
  close_heap(t);
  *(atomic_bool *)has_finished = true;
  pthread_testcancel();
  return NULL;
}

TEST_WITHOUT_HEAP(no_call_acts_on_a_pending_cancellation_and_none_loses_it) {
  atomic_bool has_finished = false;
  assert_ptr_equal(join_bare_thread(start_bare_thread(work_though_cancelled, &has_finished)),
                   PTHREAD_CANCELED);
  assert_true(has_finished);
  assert_true(host_calls > 20);
}
#endif

// ---- The finalizer thread

// What instrumented code calls first, so that ASan stops guarding ebb's frames below.
#ifdef __ELF__
void __asan_handle_no_return(void) __attribute__((weak));  // NOLINT(bugprone-reserved-identifier)

#else
static void (*const __asan_handle_no_return)(void);
#endif

static void count_and_exit(ebb_thread *t, void *, void *runs) {
  if (++*(atomic_int *)runs % 2) ebb_blocking_enter(t);
  if (__asan_handle_no_return) __asan_handle_no_return();
  pthread_exit(NULL);
}

static void make_another_due(ebb_thread *t, void *, void *goes_on) {
  if (!*(atomic_bool *)goes_on) return;
  require(ebb_finalizer_add(t, new_node(t, 0), make_another_due, goes_on) == EBB_OK);
  ebb_collect(t, EBB_FULL);
}

TEST(running_finalizers_waits_only_for_those_that_were_pending) {
  static atomic_bool goes_on = true;
  make_another_due(t, NULL, &goes_on);
  ebb_run_finalizers(t);
  goes_on = false;
  assert_true(stats_of(t).full_collections >= 2);
}

TEST(a_finalizer_that_ends_its_thread_does_not_stop_the_rest) {
  atomic_int runs = 0;
  for (int i = 0; i < 4; i++)
    assert_ok(ebb_finalizer_add(t, new_node(t, 0), count_and_exit, &runs));
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
  assert_int_equal(runs, 4);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
