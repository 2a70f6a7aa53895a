// Heaps are independent, however many there are and whichever threads share them.
#include <stdatomic.h>

#include "support/support.h"

TEST_WITHOUT_HEAP(hundreds_of_heaps_fit_in_one_process) {
  enum { HEAPS = 300 };
  size_t count = scaled(HEAPS);
  ebb_thread *threads[HEAPS];
  ebb_handle *lists[HEAPS];
  for (size_t i = 0; i < count; i++) {
    threads[i] = open_heap("");
    lists[i] = ebb_handle_new(threads[i], new_list(threads[i], 100 + i));
  }
  for (size_t i = 0; i < count; i++) ebb_collect(threads[i], i % 2 ? EBB_FULL : EBB_COMPACT);
  for (size_t i = 0; i < count; i++) {
    const node *list = ebb_handle_get(threads[i], lists[i]);
    assert_true(is_whole_list(list, 100 + i));
    assert_int_equal(stats_of(threads[i]).full_collections, 1);
    assert_ptr_equal(ebb_current(ebb_heap_of(threads[i])), threads[i]);
    if (i + 1 < count) assert_false(ebb_is_heap_pointer(ebb_heap_of(threads[i + 1]), list));
    close_heap(threads[i]);
  }
}

TEST(one_heap_running_out_leaves_another_alone) {
  node *list = new_list(t, 1000);
  EBB_ROOTS(t, list);
  ebb_thread *small = open_heap("heap_max=8M");
  assert_null(ebb_new_array(small, &ebb_bytes_type, 9 * MIB));
  close_heap(small);
  assert_int_equal(stats_of(t).full_collections, 0);
  assert_true(is_whole_list(list, 1000));
}

typedef struct pair {
  ebb_heap *second;
  baton turns;
  atomic_bool is_done;
  atomic_size_t arrivals;
} pair;

static void poll_only_the_second_heap(ebb_thread *t, void *data) {
  pair *p = data;
  ebb_thread *second = ebb_attach(p->second);
  node *held = new_node(t, 5);
  EBB_ROOTS(t, held);
  uintptr_t before = disguised(held);
  sem_post(&p->turns.to_test);
  while (!p->is_done) ebb_safepoint(second);
  require(disguised(held) != before && held->number == 5);
  ebb_detach(second);
}

static void block_only_in_the_second_heap(ebb_thread *t, void *data) {
  pair *p = data;
  ebb_thread *second = ebb_attach(p->second);
  node *held = new_node(t, 5);
  EBB_ROOTS(t, held);
  uintptr_t before = disguised(held);
  sem_post(&p->turns.to_test);
  await(second, &p->turns.to_worker);
  require(disguised(held) != before && held->number == 5);
  ebb_detach(second);
}

static void collect_beside(ebb_thread *t, worker_body *body) {
  pair p = {.second = ebb_heap_create(NULL)};
  init_baton(&p.turns);
  worker *other = start_worker(t, body, &p);
  await(t, &p.turns.to_test);
  move_everything(t);
  p.is_done = true;
  sem_post(&p.turns.to_worker);
  join_worker(t, other);
  assert_int_equal(ebb_heap_stats(p.second).full_collections, 0);
  ebb_heap_destroy(p.second);
}

TEST(a_safepoint_in_one_heap_is_a_safepoint_in_all) {
  collect_beside(t, poll_only_the_second_heap);
}

TEST(a_blocking_region_in_one_heap_is_one_in_all) {
  collect_beside(t, block_only_in_the_second_heap);
}

static void collect_both_in_turn(ebb_thread *t, void *data) {
  pair *p = data;
  ebb_thread *second = ebb_attach(p->second);
  {
    node *here = new_list(t, 100), *there = NULL;
    EBB_ROOTS(t, here);
    EBB_ROOTS(second, there);
    there = new_list(second, 200);
    for (size_t i = p->arrivals++; i < 200; i++) {
      make_garbage(i % 2 ? second : t, 20 * KIB);
      ebb_collect(i % 2 ? t : second, i % 5 ? EBB_YOUNG : i % 3 ? EBB_FULL : EBB_COMPACT);
      require(is_whole_list(here, 100) && is_whole_list(there, 200));
    }
  }
  ebb_detach(second);
}

TEST(threads_that_stop_two_heaps_at_once_do_not_deadlock) {
  pair p = {.second = ebb_heap_create(NULL)};
  run_workers(t, 4, collect_both_in_turn, &p);
  assert_true(ebb_heap_stats(p.second).full_collections > 0);
  ebb_heap_destroy(p.second);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
