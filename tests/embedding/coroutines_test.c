// Coroutines with stacks of their own.
#ifdef _WIN32
#include "os/win32.h"
#else
#define _DARWIN_C_SOURCE
#define _XOPEN_SOURCE 700  // macOS has <ucontext.h> only for programs that ask so.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <ucontext.h>
#endif

#include "embedding/common.h"

#ifdef _WIN32
#pragma GCC diagnostic ignored "-Warray-bounds"  // GCC takes GetCurrentFiber for a read of NULL.
#include "guide/windows_task.h"
#else
#include "guide/task.h"
#endif

enum { STACK_BYTES = 256 * KIB };
static const char *const both_kinds[] = {"stacks=precise", "stacks=conservative"};

// What passes between a test and its tasks, which all run on one thread.
static ebb_thread *running;
static task *current;
static node *message;
static bool roots_locals;
static size_t released;

static void count_release(void *) { __atomic_fetch_add(&released, 1, __ATOMIC_RELAXED); }

#ifdef _WIN32
static void free_stack(void *k) {
  count_release(k);
  DeleteFiber(((task *)k)->inside);
  free(k);
}

static task *new_task_with(void (*body)(void), void (*release)(void *)) {
  ConvertThreadToFiber(NULL);
  return task_new(running, body, STACK_BYTES, release);
}

static void *stack_of(task *k) { return k; }
#else
static void free_stack(void *stack) {
  count_release(stack);
  free(stack);
}

static task *new_task_with(void (*body)(void), void (*release)(void *)) {
  return task_new(running, body, malloc(STACK_BYTES), STACK_BYTES, release);
}

static void *stack_of(task *k) { return (char *)(k + 1) - STACK_BYTES; }
#endif

static size_t released_by_now(ebb_thread *t) {
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
  return __atomic_load_n(&released, __ATOMIC_RELAXED);
}

// Holds the message that it is given, and gives back the one before.
static void hold_messages(void) {
  task *self = current;
  node *rooted = NULL;
  EBB_ROOTS(running, rooted);
  for (node *unrooted = NULL;;) {
    node *given = message;
    message = roots_locals ? rooted : unrooted;
    unrooted = roots_locals ? NULL : given;
    rooted = roots_locals ? given : NULL;
    task_yield(running, self);
  }
}

static __attribute__((noinline)) node *trade(task *k, node *given) {
  current = k;
  message = given;
  task_resume(running, k);
  node *taken = message;
  message = NULL;
  return taken;
}

static ebb_thread *begin(const char *options) {
  released = 0;
  roots_locals = !strstr(options, "conservative");
  return running = open_heap(options);
}

static task *new_task(void (*body)(void)) { return new_task_with(body, free_stack); }

// Overwrites what dead frames left on the test's own stack.
static __attribute__((noinline)) void wipe_stack(void) {
  volatile char bytes[32 * KIB];
  for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = 0;
}

TEST_WITHOUT_HEAP(a_suspended_stack_keeps_its_objects_in_every_phase) {
  for (size_t kind = 0; kind < 2; kind++) {
    t = begin(both_kinds[kind]);
    task *k = new_task(hold_messages);
    ebb_handle_new(t, k->coroutine);
    FOR_EACH_PHASE(phase) {
      ebb_handle *first = watch(t, new_node(t, 1));
      uintptr_t before = disguised(ebb_handle_get(t, first));
      trade(k, ebb_handle_get(t, first));
      wipe_stack();
      ebb_run_to(t, phase);
      node *taken = trade(k, new_node(t, 2));
      EBB_ROOTS(t, taken);
      wipe_stack();
      ebb_collect(t, EBB_YOUNG);
      finish_and_churn(t);
      assert_ptr_equal(ebb_handle_get(t, first), taken);
      assert_int_equal(taken->number, 1);
      assert_int_equal(disguised(taken) != before, roots_locals);
      assert_int_equal(trade(k, NULL)->number, 2);
    }
    close_heap(t);
    assert_int_equal(released, 1);
  }
}

static void collect_inside(void) {
  task *self = current;
  node *list = new_list(running, 1000);
  EBB_ROOTS(running, list);
  ebb_collect(running, EBB_YOUNG);
  finish_and_churn(running);
  message = list;
  task_yield(running, self);
}

TEST_WITHOUT_HEAP(a_collection_inside_a_coroutine_keeps_it_and_the_threads_own_stack) {
  for (size_t kind = 0; kind < 2; kind++) {
    t = begin(both_kinds[kind]);
    {
      task *k = new_task(collect_inside);
      node *unrooted = new_node(t, 7), *rooted = kind == 0 ? unrooted : NULL;
      EBB_ROOTS(t, rooted);
      assert_true(is_whole_list(trade(k, NULL), 1000));
      assert_int_equal((kind == 0 ? rooted : unrooted)->number, 7);
      assert_int_equal(__atomic_load_n(&released, __ATOMIC_RELAXED), 0);
    }
    close_heap(t);
  }
}

static __attribute__((noinline)) void abandon_task_that_holds_itself(ebb_thread *t) {
  task *k = new_task(hold_messages);
  ebb_coroutine *coroutine = k->coroutine;
  EBB_ROOTS(t, coroutine);
  node *holder = new_node(t, 1);
  holder->left = (node *)coroutine;
  trade(k, holder);
}

TEST_WITHOUT_HEAP(an_unreachable_coroutine_is_collected_though_its_stack_refers_to_it) {
  for (size_t kind = 0; kind < 2; kind++) {
    t = begin(both_kinds[kind]);
    for (size_t i = 0; i < 20; i++) abandon_task_that_holds_itself(t);
    wipe_stack();
    // A stale word may hold a few conservatively.
    assert_in_range(released_by_now(t), roots_locals ? 20 : 15, 20);
    close_heap(t);
    assert_int_equal(released, 20);
  }
}

TEST_WITHOUT_HEAP(a_finished_coroutine_holds_nothing_and_its_stack_is_not_read) {
  FOR_EACH_PHASE(phase) {
    t = begin("");
    task *k = new_task_with(hold_messages, NULL);
    ebb_handle_new(t, k->coroutine);
    ebb_handle *weak = watch(t, new_node(t, 1));
    trade(k, ebb_handle_get(t, weak));
    ebb_run_to(t, phase);
    ebb_coroutine_finish(t, k->coroutine);
    free_stack(stack_of(k));
    finish_and_churn(t);
    assert_true(is_gone(t, weak));
    close_heap(t);
  }
}

#ifndef _WIN32
// The stacks are made unreadable, so a young collection that looked at one would crash.
TEST_WITHOUT_HEAP(a_young_collection_reads_none_of_100000_suspended_stacks) {
  skip_if_sanitized();  // Their frames are far larger, and they record each one that is entered.
  const size_t count = 100000, stack_bytes = 16 * KIB, bytes = count * stack_bytes;
  char *stacks = map_memory(0, bytes);
  assert_non_null(stacks);
  task **tasks = calloc(count, sizeof *tasks);
  for (size_t kind = 0; kind < 2; kind++) {
    t = begin(both_kinds[kind]);
    ebb_handle *all = ebb_handle_new(t, new_refs(t, count));
    for (size_t i = 0; i < count; i++) {
      tasks[i] = task_new(t, hold_messages, stacks + i * stack_bytes, stack_bytes, count_release);
      ebb_store(t, (void **)ebb_handle_get(t, all) + i, tasks[i]->coroutine);
      trade(tasks[i], new_node(t, i));
    }
    ebb_collect(t, EBB_FULL);

    ebb_run_to(t, EBB_MARK_DRAINED);  // So that no new marking starts.
    protect_memory(stacks, bytes, false);
    for (int round = 0; round < 3; round++) {
      make_garbage(t, 256 * KIB);
      ebb_collect(t, EBB_YOUNG);
    }
    protect_memory(stacks, bytes, true);
    ebb_run_to(t, EBB_IDLE);

    for (size_t i = 0; i < count; i += 97) assert_int_equal(trade(tasks[i], NULL)->number, i);
    close_heap(t);
    assert_int_equal(released, count);
  }
  free(tasks);
  unmap_memory(stacks, bytes);
}
#endif

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
